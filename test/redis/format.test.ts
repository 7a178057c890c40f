import { copyFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { eventually } from '../support/eventually.js';
import { startRedis, type RedisServer } from '../support/redis-server.js';
import { admitted, Members } from './members.js';

// Release 1.0 wrote these samples, and every later release must read them. Never regenerate them.
const sample = (name: string) => new URL(`../fixtures/redis-format-1/${name}`, import.meta.url);
const KEY = 'sentinel:v1:shop:{rules}';

describe('format version 1', () => {
  const text = readFileSync(sample('rules.json'), 'utf8');
  const document = JSON.parse(text);
  let redis: RedisServer;
  let members: Members;

  before(async () => (redis = await startRedis()));
  after(() => redis.stop());
  beforeEach(() => (members = new Members(redis.url)));
  afterEach(async () => {
    await members.end();
    await redis.client.flushall();
  });

  it('of the rules and their history is read', async () => {
    await redis.client.set(KEY, text);
    await redis.client.hset(`${KEY}:history`, JSON.parse(readFileSync(sample('history.json'), 'utf8')));
    const { cluster, sentinel, version } = await members.join({ namespace: 'shop' });
    expect(version()).to.equal(document.version);
    expect(sentinel.getRules()).to.containSubset(document.rules);
    expect(await admitted(sentinel, 'checkout', 1)).to.equal(0);
    expect((await cluster.history()).map(({ note, host }) => [note, host])).to.eql([
      ['Every kind', 'web-1'],
      ['First limit', 'web-1'],
    ]);
    await cluster.rollback();
    await eventually(async () => (await admitted(sentinel, 'checkout', 1)) === 1);
  });

  it('of the on-disk copy is read, and written back unchanged', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'sentinel-flow-format-'));
    members.atEnd(() => rmSync(folder, { recursive: true }));
    const rulesCopyPath = join(folder, 'copy.json');
    copyFileSync(sample('copy.json'), rulesCopyPath);
    const { sentinel } = members.add({ namespace: 'shop', rulesCopyPath });
    expect(sentinel.getRules()).to.containSubset(document.rules);
    await eventually(async () => expect(await redis.client.get(KEY)).to.equal(text));
  });
});
