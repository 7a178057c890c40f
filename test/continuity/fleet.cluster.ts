import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect } from 'chai';
import { Cluster } from 'ioredis';
import { DegradableStore } from 'sentinel-flow/continuity';
import { RedisCacheStore, RedisQueueStore } from 'sentinel-flow/redis';
import { ManualClock } from 'sentinel-flow/testing';
import { startChild } from '../support/processes.js';
import { formCluster } from '../support/redis-cluster.js';
import { startRedis } from '../support/redis-server.js';
import { startProxy, type TcpProxy } from '../support/tcp-proxy.js';
import { drained, gate, rejection, replayed, SOON, switched, Table, until, useWorld } from './support.js';

const fixture = (name: string) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));

describe('Queued work across a fleet', () => {
  const world = useWorld('Redis');
  let proxy: TcpProxy;
  beforeEach(async () => void (proxy = await startProxy(world.redis.port)));
  afterEach(async () => {
    proxy.restore();
    await world.reset();
    await proxy.stop();
  });
  const viaProxy = (more = {}) => world.target({ redis: proxy.url, operationTimeoutMs: 1000, ...more });

  it('leaves a long job with its live process, and takes it over in order once that is killed', async () => {
    const child = await startChild(fixture('worker.mjs'), world.target({ leaseMs: 2000 }));
    try {
      const done: unknown[] = [];
      const queue = world.queue({ handler: (job, { attempt }) => done.push([job, attempt]) });
      await child.request('submit', 'first', 'k');
      await until(async () => (await child.request('started')) === 1);
      expect(await queue.submit('second', { key: 'k' })).to.eql({ queued: true });
      await sleep(4500);
      expect(done).to.eql([]);
      await child.kill();
      await drained(queue);
      expect(done).to.eql([
        ['first', 2],
        ['second', 1],
      ]);
    } finally {
      await child.kill();
    }
  });

  it('makes a dead letter of a job that keeps killing its process', async () => {
    for (let death = 0; death < 2; death++) {
      const child = await startChild(fixture('worker.mjs'), world.target({ leaseMs: 500 }));
      if (death === 0) await child.request('submit', 'poison', 'k');
      await until(async () => (await child.request('started')) > 0).finally(() => child.kill());
    }
    const queue = world.queue({ handler() {}, retry: { attempts: 1 } });
    await drained(queue);
    expect((await queue.deadLetters.list())[0]).to.include({
      payload: 'poison',
      error: 'Its process died or lost its claim',
    });
  });

  it('keeps the order of each key over three consumers', async () => {
    const done = new Map<string, number[]>(['a', 'b', 'c', 'd'].map((key) => [key, []]));
    const handler = async (n, { key, attempt }) => {
      await sleep(n % 3);
      if (n % 5 === 0 && attempt < 3) throw new Error('down');
      done.get(key)!.push(n);
    };
    const queues = [1, 2, 3].map(() => world.queue({ handler }));
    const all = Array.from({ length: 60 }, (_, n) => n);
    await Promise.all(
      [...done.keys()].map(async (key) => {
        for (const n of all) await queues[n % 3]!.submit(n, { key });
      }),
    );
    await drained(queues[0]!);
    for (const order of done.values()) expect(order).to.eql(all);
    expect(await world.redis.client.keys(`*:${world.target().namespace}:{queue*`)).to.have.length(1);
  });

  it('aborts a handler once its process has been cut off for a lease, and leaves the job to others', async () => {
    let signal: AbortSignal | undefined;
    const handler = (_, context) => new Promise(() => (signal ??= context.signal));
    const cutOff = world.queue({ handler, store: new RedisQueueStore(viaProxy({ leaseMs: 500 })) });
    const submitted = cutOff.submit(1, { key: 'k' });
    await until(() => signal !== undefined);
    proxy.cut();
    await until(() => signal!.aborted);
    await drained(world.queue({ handler() {} }));
    proxy.restore();
    await submitted;
    expect(await cutOff.size()).to.eql({ pending: 0, dead: 0 });
  });

  it('rejects what needs an unreachable store, and records results once it is back', async () => {
    const { opened, open } = gate();
    const tried: string[] = [];
    const handler = (job) => (
      tried.push(job),
      job === 'failing' ? Promise.reject(new Error('down')) : job === 'slow' && opened
    );
    const queue = world.queue({ handler, store: new RedisQueueStore(viaProxy()) });
    const slow = queue.submit('slow', { key: 'k' });
    await until(() => tried.length === 1);
    proxy.cut();
    open();
    const errors = await Promise.all([
      rejection(queue.submit('failing')),
      rejection(queue.submit('keyed', { key: 'x' })),
    ]);
    expect(errors.map(({ code }) => code)).to.eql(['SENTINEL_REDIS', 'SENTINEL_REDIS']);
    expect([await slow, await queue.submit('healthy')]).to.eql([{ queued: false }, { queued: false }]);
    proxy.restore();
    await drained(queue);
    expect([tried, world.codes()]).to.eql([['slow', 'failing', 'healthy'], ['queueUnreachable']]);
  });

  it('refuses new jobs but still drains when Redis is out of memory', async () => {
    let down = true;
    const queue = world.queue({ handler: () => down && Promise.reject(new Error('down')) });
    for (const n of [1, 2, 3]) await queue.submit(n, { key: 'k' });
    await world.redis.client.config('SET', 'maxmemory', '1');
    try {
      expect((await rejection(queue.submit(4))).message).to.match(/OOM/);
      down = false;
      await drained(queue);
    } finally {
      await world.redis.client.config('SET', 'maxmemory', '0');
    }
  });

  it('leaves its backlog to others while its process drains', async () => {
    const sentinel = world.sentinel();
    let handled = 0;
    const { opened, open } = gate();
    const queue = world.queue({ handler: () => (handled++, opened) }, sentinel);
    const submitted = [1, 2, 3].map((n) => queue.submit(n, { key: 'k' }));
    await submitted[2];
    await sentinel.drain({ graceMs: 0, timeoutMs: 1 });
    open();
    await submitted[0];
    await sleep(600);
    expect([handled, await queue.size()]).to.eql([1, { pending: 2, dead: 0 }]);
  });

  it('keeps a process alive for a submit, and no longer', async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [
      fixture('script.mjs'),
      JSON.stringify(world.target()),
    ]);
    expect(JSON.parse(stdout)).to.eql([{ queued: false }, { queued: true }]);
  });

  it('shows a queued write to every process, and orders writes whatever their clocks say', async () => {
    const table = new Table();
    const [ahead, behind] = [4e12, 0].map((origin) =>
      world.store(table, {}, world.sentinel({ clock: new ManualClock(origin) })),
    );
    table.down = true;
    const first = await ahead!.set('a', 1);
    expect((await behind!.get('a')).value).to.equal(1);
    expect((await behind!.set('a', 2)).version).to.be.above(first.version);
    table.down = false;
    await replayed(ahead!);
    expect([table.rows.get('a')!.value, (await ahead!.get('a')).value]).to.eql([2, 2]);
  });

  it('does not answer with a queued write that it saw, once a later one has come and been evicted', async () => {
    const table = new Table();
    const [first, second] = [1, 2].map(() => world.store(table, { maxEntries: 1 }));
    table.down = true;
    await first!.set('a', 'queued');
    table.down = false;
    await replayed(second!);
    await second!.set('a', 'later');
    await replayed(second!);
    await second!.get('evicts');
    table.down = true;
    expect((await first!.get('a')).source).to.equal('lastResort');
  });

  it('goes on with higher versions after Redis restarts empty', async () => {
    const table = new Table();
    const store = world.store(table);
    const before = await store.set('a', 1);
    await world.redis.restart();
    const after = await until(() => world.store(table).set('a', 2));
    expect(after.version).to.be.above(before.version);
    expect((await until(() => store.get('a'))).value).to.equal(2);
  });

  it('reads on without the cache, never behind what it has seen, and refuses writes', async () => {
    const table = new Table();
    table.rows.set('a', { value: 'old', version: 1 }).set('b', { value: 'B', version: 1 });
    const store = world.store(table, { cache: new RedisCacheStore(viaProxy({ timeoutMs: 2000 })) });
    table.beforeWrite = () => Promise.reject(new Error('read-only'));
    await store.set('a', 'queued');
    proxy.cut();
    expect(await store.get('a')).to.eql({ value: 'queued', degraded: true, source: 'cache' });
    expect(await store.get('b')).to.eql({ value: 'B', degraded: true, source: 'database' });
    expect((await rejection(store.set('b', 'refused'))).code).to.equal('SENTINEL_REDIS');
    table.down = true;
    expect([(await store.get('b')).value, (await store.get('c')).value]).to.eql(['B', 'last resort']);
    expect(world.codes()).to.eql(['cacheUnreachable']);
  });

  it('mends the cache through the queue when the first update fails', async () => {
    const table = new Table();
    const writer = world.store(table, { cache: new RedisCacheStore(viaProxy()), checkAfterMs: false });
    const reader = world.store(table, { checkAfterMs: false });
    await writer.set('a', 'old');
    await replayed(reader);
    table.beforeWrite = () => proxy.cut();
    expect(await writer.set('a', 'new')).to.include({ degraded: false });
    expect((await writer.get('a')).value).to.equal('new');
    table.beforeWrite = undefined;
    proxy.restore();
    await replayed(reader);
    expect(await reader.get('a')).to.eql({ value: 'new', degraded: false, source: 'cache' });
  });

  it('writes straight to the database without the queue, and refuses without both', async () => {
    const table = new Table();
    proxy.cut();
    const store = world.store(table, {
      cache: undefined,
      queue: { store: new RedisQueueStore(viaProxy({ operationTimeoutMs: 100 })) },
    });
    expect(await store.set('a', 1)).to.include({ degraded: false });
    table.down = true;
    expect((await rejection(store.set('a', 2))).code).to.equal('SENTINEL_REDIS');
    expect((await store.get('a')).value).to.equal(1);
  });

  it('lifts a pin in its own memory after another process has replayed the write', async () => {
    const [table, clock] = [new Table(), new ManualClock()];
    const sentinel = world.sentinel({ clock, rules: switched(true) });
    const store = world.store(table, { cache: undefined, maxPinned: 1 }, sentinel);
    await store.set('a', 1);
    await replayed(world.store(table, { cache: undefined }));
    sentinel.loadRules(switched(false));
    await clock.advance(5000);
    table.down = true;
    expect(await store.set('b', 1)).to.include({ degraded: true });
  });

  it('refuses a shared cache over a queue in memory', () => {
    expect(() => world.store(new Table(), { queue: { store: undefined } })).to.throw(
      TypeError,
      'needs a durable queue.store',
    );
  });

  it('works on Redis Cluster with three masters and a keyPrefix, whatever the keys', async () => {
    const masters = await Promise.all([0, 1, 2].map(() => startRedis({ config: ['cluster-enabled yes'] })));
    const nodes = masters.map(({ port }) => ({ host: '127.0.0.1', port }));
    const redis = new Cluster(nodes, { keyPrefix: 'app:', lazyConnect: true });
    const sentinel = world.sentinel();
    try {
      await formCluster(masters);
      const keys = ['a', '{b}', 'x{}y', 'k'.repeat(1024)];
      const playOutage = async (namespace: string) => {
        const table = new Table();
        const cache = new RedisCacheStore({ redis, namespace, timeoutMs: 5000 });
        const queue = { store: new RedisQueueStore({ redis, namespace }), retry: SOON };
        const { read, write, remove } = table;
        const store = new DegradableStore(sentinel, `{${namespace}}`, { read, write, remove, cache, queue });
        table.down = true;
        for (const key of keys) await store.set(key, key);
        table.down = false;
        await replayed(store);
        for (const key of keys) expect([table.rows.get(key)!.value, (await store.get(key)).value]).to.eql([key, key]);
      };
      await Promise.all(['a', 'b', 'c', 'd'].map(playOutage));
      for (const { client } of masters) {
        const stored = await client.keys('*');
        expect(stored).to.have.length.above(0);
        expect(stored.filter((key) => !key.startsWith('app:sentinel:v1:'))).to.eql([]);
      }
      expect(world.codes()).to.eql([]);
    } finally {
      await sentinel.close();
      redis.disconnect();
      await Promise.all(masters.map((master) => master.stop()));
    }
  });
});
