import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { RedisCacheStore, RedisQueueStore } from 'sentinel-flow/redis';
import { drained, replayed, switched, Table, useWorld } from './support.js';

// The samples are what release 1.0 stored, with the times moved into the past. Never regenerate them.
describe('Format version 1', () => {
  const world = useWorld('Redis');

  async function restore(sample: string) {
    const commands = JSON.parse(readFileSync(new URL(`fixtures/${sample}`, import.meta.url), 'utf8'));
    for (const [command, ...args] of commands) await world.redis.client.call(command, ...args);
    return world.target({ namespace: 'sample' });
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
});
