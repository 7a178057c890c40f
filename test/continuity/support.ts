import { expect } from 'chai';
import { Sentinel } from 'sentinel-flow';
import { DegradableStore, FailbackQueue } from 'sentinel-flow/continuity';
import { RedisCacheStore, RedisQueueStore } from 'sentinel-flow/redis';
import { eventually } from '../support/eventually.js';
import { startRedis, type RedisServer } from '../support/redis-server.js';

export const SOON = { backoff: { kind: 'fixed', baseMs: 5 }, attempts: 10_000 } as const;
export const switched = (on: boolean) => ({ switches: [{ name: 'offline', on }] });

export const until = <T>(condition: () => T | Promise<T>) => eventually(condition, { intervalMs: 2 });

export async function rejection(promise: Promise<unknown>): Promise<any> {
  return promise.then(
    () => expect.fail('it resolved'),
    (error) => error,
  );
}

export function gate() {
  let open!: () => void;
  return { opened: new Promise<void>((resolve) => (open = resolve)), open };
}

/** A database that applies a write only over a lower version, and can be down or held up. */
export class Table {
  rows = new Map<string, { value?: any; version: number }>();
  down = false;
  /** Otherwise a write that has timed out still lands. */
  heedsSignals = false;
  reads = 0;
  writes = 0;
  /** Runs between a read of the row and its return. */
  afterRead: (() => unknown) | undefined;
  beforeWrite: ((value: any) => unknown) | undefined;

  read = async (key: string) => {
    this.reads++;
    if (this.down) throw new Error('database is down');
    const row = this.rows.get(key);
    await this.afterRead?.();
    return row;
  };

  write = async (key: string, value: any, version: number, { signal }: { signal: AbortSignal }) => {
    this.writes++;
    await this.beforeWrite?.(value);
    if (this.heedsSignals) signal.throwIfAborted();
    if (this.down) throw new Error('database is down');
    if ((this.rows.get(key)?.version ?? -1) >= version) return false;
    this.rows.set(key, { value, version });
    return true;
  };

  remove = (key: string, version: number, call: { signal: AbortSignal }) => this.write(key, undefined, version, call);
}

/** Makes engines, queues and stores for the tests of one `describe`, and closes them after each. */
export function useWorld(backend: 'memory' | 'Redis') {
  let tests = 0;
  const open: { close(options?: any): Promise<unknown> }[] = [];
  const world = {
    redis: undefined as unknown as RedisServer,
    warnings: [] as { code: string; message: string }[],
    /** Starts again with nothing stored. */
    async reset() {
      await Promise.all(open.splice(0).map((part) => part.close({ timeoutMs: 0 })));
      world.warnings.length = 0;
      tests++;
    },
    target: (more = {}) => ({ redis: world.redis.url, namespace: `test${tests}`, ...more }),
    sentinel(options = {}) {
      const sentinel = new Sentinel(options);
      sentinel.on('warning', (warning) => world.warnings.push(warning));
      return sentinel;
    },
    queue(options: any, sentinel: Sentinel = world.sentinel()): FailbackQueue<any> {
      const store = backend === 'Redis' ? new RedisQueueStore(world.target()) : undefined;
      const queue = new FailbackQueue<any>(sentinel, 'mail', { store, retry: SOON, ...options });
      open.push(queue);
      return queue;
    },
    store(
      { read, write, remove }: Table,
      options: any = {},
      sentinel: Sentinel = world.sentinel(),
    ): DegradableStore<any> {
      const shared = backend === 'Redis';
      const store = new DegradableStore<any>(sentinel, 'videos', {
        read,
        write,
        remove,
        switch: 'offline',
        lastResort: () => 'last resort',
        cache: shared ? new RedisCacheStore(world.target({ timeoutMs: 10_000 })) : undefined,
        ...options,
        queue: { store: shared ? new RedisQueueStore(world.target()) : undefined, retry: SOON, ...options.queue },
      });
      open.push(store);
      return store;
    },
    codes: () => world.warnings.map(({ code }) => code),
  };
  afterEach(() => world.reset());
  if (backend === 'Redis') {
    before(async () => void (world.redis = await startRedis()));
    after(() => world.redis.stop());
  }
  return world;
}

export const drained = (queue: FailbackQueue<any>) => until(async () => (await queue.size()).pending === 0);
export const replayed = (store: DegradableStore<any>) => until(async () => (await store.queueSize()).pending === 0);
