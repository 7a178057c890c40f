import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { RedisCacheStore, RedisQueueStore } from 'sentinel-flow/redis';
import { drained, gate, replayed, switched, Table, useWorld } from './support.js';

// The samples are what release 1.0 stored, with the times moved into the past. Never regenerate them.
describe('Format version 1', () => {
  const world = useWorld('Redis');
  afterEach(() => world.redis.client.flushall());

  async function restore(sample: string) {
    const commands = JSON.parse(readFileSync(new URL(`fixtures/${sample}`, import.meta.url), 'utf8'));
    for (const [command, ...args] of commands) await world.redis.client.call(command, ...args);
    return world.target({ namespace: 'sample', operationTimeoutMs: 20_000 });
  }

  it('of a queue is read: waiting, ordered, claimed and dead jobs', async () => {
    const store = new RedisQueueStore(await restore('queue-v1.json'));
    const done: unknown[] = [];
    const queue = world.queue({ store, handler: ({ text }, { key, attempt }) => done.push([key, text, attempt]) });
    await drained(queue);
    expect(done).to.eql([
      ['ada', 'first', 2],
      [undefined, 'no key', 2],
      ['cy', 'claimed', 2],
      ['ada', 'second', 1],
    ]);
    const [letter] = await queue.deadLetters.list();
    expect(letter).to.deep.include({ key: 'bob', payload: { text: 'dead' }, attempts: 1, error: 'mailbox is full' });
  });

  it('of a queue is added to: a new job waits behind those of its key', async () => {
    const store = new RedisQueueStore(await restore('queue-v1.json'));
    const [submitted, done] = [gate(), [] as string[]];
    const handler = async ({ text }, { key }) => {
      if (text === 'first') await submitted.opened;
      if (key === 'ada') done.push(text);
    };
    const queue = world.queue({ store, handler });
    await queue.submit({ text: 'third' }, { key: 'ada' });
    submitted.open();
    await drained(queue);
    expect(done).to.eql(['first', 'second', 'third']);
  });

  it('of a store is read: cached, absent and pinned entries, and queued writes', async () => {
    const target = await restore('store-v1.json');
    const [table, sentinel] = [new Table(), world.sentinel({ rules: switched(true) })];
    const cache = new RedisCacheStore({ ...target, timeoutMs: 10_000 });
    const store = world.store(table, { cache, queue: { store: new RedisQueueStore(target) } }, sentinel);
    const reads = await Promise.all(['cached', 'absent', 'queued', 'deleted'].map((key) => store.get(key)));
    expect(reads.map(({ value }) => value)).to.eql([{ playable: true }, undefined, { playable: false }, undefined]);
    sentinel.loadRules(switched(false));
    await replayed(store);
    const rows = Object.fromEntries([...table.rows].map(([key, { value }]) => [key, value]));
    expect(rows).to.eql({ queued: { playable: false }, deleted: undefined });
    expect(await world.redis.client.exists('sentinel:v1:sample:{cache:videos}:pins')).to.equal(0);
  });

  it('of a store is added to: its oldest entry makes room, and its versions go on', async () => {
    const target = await restore('store-v1.json');
    const table = new Table();
    const cache = new RedisCacheStore({ ...target, timeoutMs: 10_000 });
    const store = world.store(table, { cache, maxEntries: 4, queue: { store: new RedisQueueStore(target) } });
    await replayed(store);
    const { version } = await store.set('fifth', { playable: true });
    expect(await world.redis.client.get('sentinel:v1:sample:{cache:videos}:version')).to.equal(String(version));
    table.down = true;
    const reads = await Promise.all(['cached', 'absent'].map((key) => store.get(key)));
    expect(reads.map(({ source }) => source)).to.eql(['lastResort', 'cache']);
  });

  it('of a store is read: a load and a write under way', async () => {
    const target = await restore('store-under-way-v1.json');
    const table = new Table();
    const cache = new RedisCacheStore({ ...target, timeoutMs: 10_000 });
    const store = world.store(table, { cache, queue: { store: new RedisQueueStore(target) } });
    await replayed(store);
    // Without its reservation, the write would reach only the database.
    expect(await store.get('writing')).to.eql({ value: { playable: true }, degraded: false, source: 'cache' });
    // A ticket that outlived a write would let its holder cache the row from before.
    const ticket = () => world.redis.client.exists('sentinel:v1:sample:{cache:videos}:load:loading');
    expect(await ticket()).to.equal(1);
    await store.set('loading', { playable: false });
    expect(await ticket()).to.equal(0);
  });
});
