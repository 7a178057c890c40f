// An adaptive concurrency limit in front of a dependency whose capacity halves, then returns.
//
// The dependency is a model in this process, on real timers: 20 workers that take 15 to 25 ms a call, behind an
// unbounded queue. It loses half its capacity in two ways: half the workers go, or every call takes twice as long.
// The load is open-loop, at twice the full capacity. Each phase is measured whole, the time to adapt included.
// Capacity used is the share of the workers' time that is spent on calls; latency is set against that time alone.
// The peer is the fixed limit that suits the healthy dependency, which one must know in advance.
import { setTimeout as sleep } from 'node:timers/promises';
import { Sentinel } from 'sentinel-flow';

export const title = 'Adaptive concurrency: a dependency whose capacity halves, then returns';

const HEALTHY = { workers: 20, serviceMs: 20 };
const PHASES = [
  { name: 'From a cold start', ...HEALTHY },
  { name: 'Half the workers', ...HEALTHY, workers: 10 },
  { name: 'Workers back', ...HEALTHY },
  { name: 'Calls twice as slow', ...HEALTHY, serviceMs: 40 },
  { name: 'Speed back', ...HEALTHY },
];
const CALLS_PER_MS = (2 * HEALTHY.workers) / HEALTHY.serviceMs;

class Dependency {
  phase = HEALTHY;
  #busy = 0;
  #queue = [];

  /** Resolves with the time that a worker spent on the call. */
  call() {
    return new Promise((resolve) => {
      this.#queue.push(resolve);
      this.#dispatch();
    });
  }

  #dispatch() {
    while (this.#busy < this.phase.workers && this.#queue.length > 0) {
      const resolve = this.#queue.shift();
      const start = performance.now();
      this.#busy++;
      setTimeout(
        () => {
          this.#busy--;
          resolve(performance.now() - start);
          this.#dispatch();
        },
        this.phase.serviceMs * (0.75 + Math.random() / 2),
      );
    }
  }
}

async function measure(limit, phaseMs) {
  const sentinel = new Sentinel({ rules: { flow: [{ resource: 'db', grade: 'concurrency', ...limit }] } });
  const dependency = new Dependency();
  const results = [];
  let totals;

  async function call() {
    const entry = sentinel.tryEntry('db');
    if (entry.blocked) return;
    const start = performance.now();
    const workedMs = await dependency.call();
    entry.exit();
    totals.workedMs += workedMs;
    totals.latencyMs += performance.now() - start;
  }

  for (const phase of PHASES) {
    dependency.phase = phase;
    totals = { workedMs: 0, latencyMs: 0 };
    const start = performance.now();
    for (let sent = 0; performance.now() < start + phaseMs; await sleep(1)) {
      for (; sent < (performance.now() - start) * CALLS_PER_MS; sent++) void call();
    }
    results.push({ used: totals.workedMs / (phase.workers * phaseMs), slowdown: totals.latencyMs / totals.workedMs });
  }
  await sentinel.close();
  return results;
}

export async function run({ quick }) {
  const phaseMs = quick ? 3000 : 6000;
  // Both spend their time asleep, so they can share the process.
  const [adaptive, fixed] = await Promise.all([
    measure({ count: 200, adaptive: { min: 1 } }, phaseMs),
    measure({ count: 28 }, phaseMs),
  ]);
  return PHASES.flatMap(({ name }, index) => [
    {
      measure: `${name}: capacity used`,
      ours: adaptive[index].used.toFixed(2),
      peer: `fixed limit of 28: ${fixed[index].used.toFixed(2)}`,
      target: '>= 0.90',
      met: adaptive[index].used >= 0.9,
    },
    {
      measure: `${name}: mean latency / unloaded`,
      ours: adaptive[index].slowdown.toFixed(2),
      peer: `fixed limit of 28: ${fixed[index].slowdown.toFixed(2)}`,
      target: '<= 2',
      met: adaptive[index].slowdown <= 2,
    },
  ]);
}
