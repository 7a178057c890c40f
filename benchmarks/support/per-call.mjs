// Measures one contender, in the worker that `compare` starts.
import { GCProfiler, getHeapStatistics } from 'node:v8';
import { median } from './rounds.mjs';

const WARM_UP_MS = 200;
const BATCH_MS = 30;
const BATCHES = 9;

/** Bytes allocated while `action` runs: the heap's growth, plus what each collection freed meanwhile. */
async function allocatedBy(action) {
  const profiler = new GCProfiler();
  profiler.start();
  const before = getHeapStatistics().used_heap_size;
  await action();
  const grown = getHeapStatistics().used_heap_size - before;
  const used = ({ heapStatistics }) => heapStatistics.usedHeapSize;
  return profiler.stop().statistics.reduce((sum, { beforeGC, afterGC }) => sum + used(beforeGC) - used(afterGC), grown);
}

/** Prints the median ns and the bytes allocated for one call. `loop(n)` makes n calls, one after another. */
export async function printCostPerCall(loop) {
  let warmUpCalls = 0;
  for (const end = performance.now() + WARM_UP_MS; performance.now() < end; warmUpCalls += 2000) await loop(2000);
  const calls = Math.ceil((warmUpCalls * BATCH_MS) / WARM_UP_MS);
  const times = [];
  for (let batch = 0; batch < BATCHES; batch++) {
    const start = performance.now();
    await loop(calls);
    times.push(((performance.now() - start) * 1e6) / calls);
  }
  const bytes = (await allocatedBy(() => loop(calls))) / calls;
  console.log(JSON.stringify({ ns: median(times), bytes }));
}
