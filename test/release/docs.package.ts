// Every TypeScript sample in the README and docs is type-checked. It is also run, unless it declares things that are the
// reader's own, or is fenced "ts no-run" because it needs a server.
import { execFile, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { parseRules } from 'sentinel-flow';

// Inside the checkout, where the samples find this package and the frameworks.
const FOLDER = '.samples';
const docs = readdirSync('docs', { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.md'));
const pages = ['README.md', ...docs.map((file) => join('docs', file))].map((path) => ({
  path,
  text: readFileSync(path, 'utf8'),
}));
const blocks = pages.flatMap(({ path, text }) =>
  [...text.matchAll(/^ *```(\w*)(.*)\n([\s\S]*?)^ *```/gm)].map(({ 1: language, 2: flags, 3: code, index }) => {
    const name = `${path.replace(/\W/g, '-')}-line-${text.slice(0, index).split('\n').length}`;
    return { name, language, code: code!, runs: !flags!.includes('no-run') && !/^declare /m.test(code!) };
  }),
);
const samples = blocks.filter(({ language }) => language === 'ts');

describe('the manual', () => {
  before(() => {
    mkdirSync(FOLDER, { recursive: true });
    for (const { name, code } of samples) writeFileSync(join(FOLDER, `${name}.ts`), `${code}\nexport {};\n`);
    const compilerOptions = {
      strict: true,
      noEmit: true,
      module: 'NodeNext',
      target: 'ES2022',
      lib: ['ES2023'],
      types: ['node'],
      skipLibCheck: true,
      experimentalDecorators: true,
    };
    writeFileSync(join(FOLDER, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  });
  after(() => rmSync(FOLDER, { recursive: true }));

  it('has samples that type-check', () => {
    expect(samples.length).to.be.above(20);
    expect(
      blocks.filter(({ language }) => /^(js|javascript|typescript)$/.test(language!)),
      'unchecked samples',
    ).to.deep.equal([]);
    const { stdout, status } = spawnSync('npx', ['tsc', '--project', FOLDER], { encoding: 'utf8' });
    expect(stdout).to.equal('');
    expect(status).to.equal(0);
  });

  for (const { name } of samples.filter(({ runs }) => runs)) {
    it(`runs ${name}`, () =>
      promisify(execFile)(process.execPath, ['--import', 'tsx', `${name}.ts`], { cwd: FOLDER, timeout: 60_000 }));
  }

  it('has rule sets that load without a warning', () => {
    for (const { name, code } of blocks.filter(({ language }) => language === 'jsonc')) {
      expect(parseRules(code).warnings, name).to.deep.equal([]);
    }
  });

  it('has links that lead somewhere', () => {
    const anchorsOf = (path) =>
      [...readFileSync(path, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
        title!
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    const broken = pages.flatMap(({ path, text }) =>
      [...text.replace(/```[\s\S]*?```/g, '').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)]
        .filter(([, file, anchor]) => {
          const target = file ? join(dirname(path), file) : path;
          return !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
        })
        .map(([link]) => `${path}: ${link}`),
    );
    expect(broken).to.deep.equal([]);
  });
});
