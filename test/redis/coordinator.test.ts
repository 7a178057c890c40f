import { inspect } from 'node:util';
import { expect } from 'chai';
import { Redis } from 'ioredis';
import { Sentinel } from 'sentinel-flow';
import { RedisCoordinator, RedisError } from 'sentinel-flow/redis';
import { eventually } from '../support/eventually.js';
import { startRedis, type RedisServer } from '../support/redis-server.js';
import { flow, Members, rejection, runProgram } from './members.js';

describe('RedisCoordinator', () => {
  let redis: RedisServer;
  let members: Members;

  before(async () => (redis = await startRedis()));
  after(() => redis.stop());
  beforeEach(() => (members = new Members(redis.url)));
  afterEach(() => members.end());

  it('refuses bad options by name, and never quotes a URL', () => {
    const url = `redis://:hunter2@127.0.0.1:${redis.port}`;
    const cases: [unknown, RegExp][] = [
      [url, /must be an object/],
      [{}, /redis must be/],
      [{ redis: { url } }, /redis must be/],
      [{ redis: url.replace('redis', 'http') }, /redis must be a URL/],
      [{ redis: url.replace('hunter2', 'hunter2/#%') }, /percent-encoded/],
      [{ redis: { host: url } }, /redis.host must be/],
      [{ redis: url, namespace: '' }, /namespace/],
      [{ redis: url, timeoutMs: NaN }, /timeoutMs/],
      [{ redis: url, expectedProcesses: 0 }, /expectedProcesses/],
      [{ redis: url, timeout: 5 }, /no option "timeout"/],
    ];
    for (const [options, message] of cases) {
      expect(() => new RedisCoordinator(options as never))
        .to.throw(TypeError, message)
        .that.satisfies((error) => !inspect(error).includes('hunter2'));
    }
  });

  it('refuses bad arguments by name', async () => {
    const cluster = members.coordinator();
    const cases: [Promise<unknown>, string][] = [
      [cluster.pushRules({}, { ifVersion: '3' as never }), 'ifVersion'],
      [cluster.pushRules({}, { note: 'n'.repeat(1001) }), 'note'],
      [cluster.pushRules({}, { replace: 1 as never }), 'replace'],
      [cluster.rollback(1.5), 'version'],
      [cluster.stats({ seconds: 301 }), 'seconds'],
    ];
    for (const [promise, name] of cases) expect(String(await rejection(promise))).to.contain(`TypeError: ${name} must`);
  });

  it('copies a client with its database and key prefix, and leaves it alone', async () => {
    const client = new Redis(redis.url, { db: 3, keyPrefix: 'app:' });
    members.atEnd(() => client.disconnect());
    const options = { ...client.options };
    const cluster = members.coordinator({ redis: client });
    await cluster.pushRules(flow(1));
    await cluster.close();
    expect(await client.exists(members.rulesKey)).to.equal(1);
    expect(client.options).to.deep.equal(options);
  });

  it('takes a URL object', async () => {
    await members.coordinator({ redis: new URL(redis.url) }).pushRules(flow(1));
    expect(await redis.client.exists(members.rulesKey)).to.equal(1);
  });

  it('does not fall back to database 0 when its own is refused', async () => {
    const error = await rejection(members.coordinator({ redis: `${redis.url}/99` }).pushRules(flow(1)));
    expect(error.message).to.contain('DB index is out of range');
    expect(await redis.client.exists(members.rulesKey)).to.equal(0);
  });

  it('serves one Sentinel, and closes with it', async () => {
    const { cluster, sentinel } = await members.join();
    expect(() => new Sentinel({ cluster })).to.throw(TypeError, 'already serves');
    expect(() => new Sentinel({ cluster: {} as never })).to.throw(TypeError, 'cluster must be');
    await sentinel.close();
    expect(await rejection(cluster.getRules())).to.be.instanceOf(RedisError);
    await eventually(async () => expect(await redis.client.client('LIST')).to.match(/^[^\n]*\n$/));
  });

  it('keeps a process alive while it awaits a call or close', async () => {
    expect(await runProgram('closing.mjs', { redis: redis.url, timeoutMs: 2000 })).to.equal('closed');
  });

  it('counts only coordinators that serve a Sentinel, until they close', async () => {
    const observer = members.coordinator();
    const [first] = [await members.join(), await members.join()];
    expect((await observer.instances()).map(({ pid }) => pid)).to.eql([process.pid, process.pid]);
    await first.sentinel.close();
    expect(await observer.instances()).to.have.length(1);
    expect(await observer.stats()).to.deep.include({ resources: [], ruleHits: [], truncated: false });
  });
});
