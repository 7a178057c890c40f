// Usage: node --expose-gc drain.mjs REDIS_URL NAME JOBS. Drains a stored backlog and prints what it measured as JSON.
import { Sentinel } from 'sentinel-flow';
import { FailbackQueue } from 'sentinel-flow/continuity';
import { RedisQueueStore } from 'sentinel-flow/redis';

const [redis, name, jobs] = process.argv.slice(2);
const total = Number(jobs);
const lastOfKey = new Map();
const heapBytes = [];
let handled = 0;
let outOfOrder = 0;

function handler({ index }, { key }) {
  if (key !== undefined) {
    if (index <= lastOfKey.get(key)) outOfOrder++;
    lastOfKey.set(key, index);
  }
  if (++handled % (total / 10) > 0) return;
  globalThis.gc();
  heapBytes.push(process.memoryUsage().heapUsed);
}

const startedAt = performance.now();
const queue = new FailbackQueue(new Sentinel(), name, { handler, store: new RedisQueueStore({ redis }) });
while ((await queue.size()).pending > 0) await new Promise((resolve) => setTimeout(resolve, 20));
const seconds = (performance.now() - startedAt) / 1000;
await queue.close();
console.log(JSON.stringify({ handled, outOfOrder, seconds, heapBytes }));
