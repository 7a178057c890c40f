// Thread-pool isolation: a task that spins for ever is cut off, and harms neither other pools nor the event loop.
// Run with: node examples/thread-pools/main.mjs
import { Sentinel } from 'sentinel-flow';
import { threadPool } from './thread-pool.mjs';

const bulkhead = { grade: 'concurrency', count: 1, maxQueueSize: 1, maxQueueingTimeMs: 10_000 };
const sentinel = new Sentinel({
  rules: { flow: ['render', 'digest'].map((resource) => ({ resource, ...bulkhead })) },
});
const renderer = threadPool(sentinel, 'render', { threads: 1, timeoutMs: 2000 });
const hasher = threadPool(sentinel, 'digest', { threads: 1, timeoutMs: 2000 });

const report = (label, call) =>
  call.then(
    (result) => console.log(`${label}: ${result}`),
    (error) => console.log(`${label}: ${error.name}: ${error.message}`),
  );

await Promise.all([
  report('spinning task', renderer.run('poison')),
  report('queued behind it', renderer.run('hello')),
  report('past the queue', renderer.run('one too many')),
  report('other pool', hasher.run('hello')),
]);

await Promise.all([renderer.close(), hasher.close(), sentinel.close()]);
