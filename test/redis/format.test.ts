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
const FLEET = 'sentinel:v1:shop:{fleet}';
/** The times in the fleet's sample were moved to here, so that its process stays alive. */
const YEAR_2100 = Date.UTC(2100, 0);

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

  it("of the fleet's processes and figures is read", async () => {
    // Only recent seconds can be asked for.
    const second = Math.floor(Date.now() / 1000) - 10;
    const recent = (old: string) => String(Number(old) - YEAR_2100 / 1000 + second);
    for (const [command, key, ...args] of JSON.parse(readFileSync(sample('fleet.json'), 'utf8'))) {
      await redis.client.call(command, key.replace(/\d+$/, recent), ...args);
    }
    const cluster = members.coordinator({ namespace: 'shop', operationTimeoutMs: 20_000 });
    expect(await cluster.instances()).to.eql([
      {
        id: '66958fc4-20cb-41fc-a791-9792d9fe7eb3',
        host: 'web-1',
        pid: 4242,
        startedAt: 4102444798107,
        seenAt: 4102444800064,
        rulesVersion: 4102444798105,
        breakers: [{ resource: 'checkout', state: 'closed', index: 0 }],
        switches: [{ name: 'offline', on: true }],
      },
    ]);
    const { resources, ruleHits, truncated } = await cluster.stats();
    const figures = { pass: 6, block: 4, success: 5, exception: 2, avgRt: 109.902 / 5, concurrency: 1 };
    expect(resources.map(({ name, seconds }) => [name, seconds])).to.eql([
      ['checkout', [{ time: (second - 1) * 1000, ...figures }]],
    ]);
    const last = { time: 4102444799202, resource: 'checkout', reason: 'qps' };
    expect(ruleHits).to.containSubset([{ kind: 'flow', index: 0, rule: { count: 6 }, blocked: 4, queued: 0, last }]);
    expect(truncated).to.equal(true);
  });

  it('of the message that a process has joined is sent', async () => {
    const listener = redis.client.duplicate();
    members.atEnd(() => listener.disconnect());
    const heard: string[] = [];
    await listener.on('message', (_, message) => heard.push(message)).subscribe(FLEET);
    await members.join({ namespace: 'shop', timeoutMs: 10_000 });
    await eventually(() => expect(heard).to.include('1'));
  });
});
