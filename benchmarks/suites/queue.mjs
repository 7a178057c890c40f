// How fast a FailbackQueue drains a backlog from Redis, and whether its memory stays flat meanwhile.
//
// The backlog is submitted while a limit of 0 blocks the resource. A fresh process with default settings and a handler
// that does nothing then drains it from a Redis on loopback without persistence. The time runs from constructing the
// queue until Redis holds no job. The heap is read after a full collection at every tenth of the backlog, inside that
// time; its growth is the highest reading less the first. Payloads are about 120 bytes. One key is the worst case:
// its jobs run one at a time, with a round trip between each two.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Sentinel } from 'sentinel-flow';
import { FailbackQueue } from 'sentinel-flow/continuity';
import { RedisQueueStore } from 'sentinel-flow/redis';
import { startRedis } from '../../test/support/redis-server.ts';

export const title = 'Draining a backlog from Redis';

const DRAIN = fileURLToPath(new URL('../queue/drain.mjs', import.meta.url));
const TARGET_A_SECOND = 5000;
const FLAT_MB = 2;
const SUBMITS_AT_ONCE = 200;
const SHAPES = [
  { shape: 'no keys', keyOf: () => undefined },
  { shape: '1,000 keys', keyOf: (index) => `user-${index % 1000}` },
  { shape: 'one key', keyOf: () => 'user' },
];

const whole = (number) => Math.round(number).toLocaleString('en-US');

async function fill(redis, name, jobs, keyOf) {
  const sentinel = new Sentinel({ rules: { flow: [{ resource: name, count: 0 }] } });
  const queue = new FailbackQueue(sentinel, name, { handler() {}, store: new RedisQueueStore({ redis }) });
  const text = 'x'.repeat(100);
  for (let first = 0; first < jobs; first += SUBMITS_AT_ONCE) {
    const indexes = Array.from({ length: SUBMITS_AT_ONCE }, (_, offset) => first + offset);
    await Promise.all(indexes.map((index) => queue.submit({ index, text }, { key: keyOf(index) })));
  }
  await queue.close();
}

export async function run({ quick }) {
  const jobs = quick ? 10_000 : 100_000;
  const redis = await startRedis();
  const rows = [];
  try {
    for (const { shape, keyOf } of SHAPES) {
      await fill(redis.url, shape, jobs, keyOf);
      const args = ['--expose-gc', DRAIN, redis.url, shape, String(jobs)];
      const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 120_000 });
      const { handled, outOfOrder, seconds, heapBytes } = JSON.parse(stdout);
      if (handled !== jobs || outOfOrder > 0)
        throw new Error(`${handled} of ${jobs} handled, ${outOfOrder} out of order`);
      const growthMb = (Math.max(...heapBytes) - heapBytes[0]) / 2 ** 20;
      rows.push(
        {
          measure: `Drain ${whole(jobs)} jobs, ${shape}`,
          ours: `${whole(jobs / seconds)} a second`,
          target: `${whole(TARGET_A_SECOND)} or more`,
          met: jobs / seconds >= TARGET_A_SECOND,
        },
        {
          measure: `Heap growth meanwhile, ${shape}`,
          ours: `${growthMb.toFixed(2)} MB`,
          target: `flat (under ${FLAT_MB} MB)`,
          met: growthMb < FLAT_MB,
        },
      );
    }
  } finally {
    await redis.stop();
  }
  return rows;
}
