import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { posix, sep } from 'node:path';
import { expect } from 'chai';

const RULE_TYPES = 'rules/types.js';
const entryPoints = Object.values<any>(JSON.parse(readFileSync('package.json', 'utf8')).exports).flatMap(
  (target) => target.default?.replace('./dist/', '') ?? [],
);
const BUILT_ON_THE_ENGINE = ['core/', 'engine/internals.js', ...entryPoints];

/** What each part of src/ may import, besides itself. */
const MAY_IMPORT = {
  core: [RULE_TYPES],
  stats: ['core/'],
  rules: ['core/'],
  slots: ['core/', 'stats/', RULE_TYPES],
  resilience: ['core/'],
  engine: ['core/', 'stats/', 'rules/', 'slots/', 'resilience/'],
  redis: ['core/', 'rules/'],
  adapters: BUILT_ON_THE_ENGINE,
  providers: BUILT_ON_THE_ENGINE,
  continuity: BUILT_ON_THE_ENGINE,
  metrics: BUILT_ON_THE_ENGINE,
  simulate: BUILT_ON_THE_ENGINE,
  dashboard: BUILT_ON_THE_ENGINE,
  testing: BUILT_ON_THE_ENGINE,
  cli: [...BUILT_ON_THE_ENGINE, 'simulate/'],
  'index.ts': ['core/', 'rules/', 'resilience/', 'engine/'],
};

const imports = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((file) => /\.c?ts$/.test(file))
  .map((file) => file.replaceAll(sep, '/'))
  .flatMap((file) =>
    [...readFileSync(`src/${file}`, 'utf8').matchAll(/(?:from |import |import\(|require\()'([^']+)'/g)].map(
      ([, specifier]) => ({ file, specifier: specifier! }),
    ),
  );

function isAllowed({ file, specifier }) {
  const [part, slot] = file.split('/');
  const target = posix.join(posix.dirname(file), specifier);
  const own = part === 'slots' ? `slots/${slot}/` : `${part}/`;
  // "../" leaves src/, for data that the package ships.
  return [own, '../', ...MAY_IMPORT[part]].some((prefix) => target.startsWith(prefix));
}

describe('imports', () => {
  it('follow the directions of docs/architecture.md', () => {
    const ours = imports.filter(({ specifier }) => specifier.startsWith('.'));
    expect(ours.length).to.be.above(500);
    expect(ours.filter((one) => !isAllowed(one))).to.deep.equal([]);
  });

  it('of ioredis are all in redis/', () => {
    const importers = imports
      .filter(({ specifier }) => specifier.startsWith('ioredis'))
      .map(({ file }) => file.split('/')[0]);
    expect(new Set(importers)).to.deep.equal(new Set(['redis']));
  });

  it('of the root load no ioredis, and an engine opens no port and sets no timer', () => {
    const program = `
      const { Sentinel } = require('sentinel-flow');
      const started = [];
      require('node:async_hooks').createHook({ init: (id, type) => started.push(type) }).enable();
      new Sentinel({ rules: { flow: [{ resource: 'a', count: 1 }], system: [{ highestCpuUsage: 1 }] } }).tryEntry('a', { inbound: true }).exit();
      console.log(JSON.stringify([...started.filter((type) => /TCP|Timeout/.test(type)), ...Object.keys(require.cache).filter((file) => file.includes('ioredis'))]));`;
    expect(execFileSync(process.execPath, ['-e', program], { encoding: 'utf8' })).to.equal('[]\n');
  });
});
