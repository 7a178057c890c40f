import { getEventListeners } from 'node:events';
import { expect } from 'chai';
import fc from 'fast-check';
import { Sentinel, type Clock } from 'sentinel-flow';
import { ProviderPool } from 'sentinel-flow/providers';
import { httpError } from './helpers.js';

const RESOURCES = ['a', 'b', 'pool:x', 'pool:y'];
const ms = fc.constantFrom(0, 1, 2, 5, 10, 20);
const maybe = <T>(arbitrary: fc.Arbitrary<T>) => fc.option(arbitrary, { nil: undefined, freq: 2 });

const { call: anyCall } = fc.letrec<{ call: any; step: any }>((tie) => ({
  step: fc.record({
    afterMs: maybe(ms),
    heedsSignal: fc.boolean(),
    end: fc.oneof({ maxDepth: 2 }, fc.constantFrom('value', 503, 503, 404), tie('call')),
  }),
  call: fc.record({
    name: fc.constantFrom('a', 'b'),
    steps: fc.array(tie('step'), { minLength: 1, maxLength: 3 }),
    strategy: fc.constantFrom('once', 'retry', 'retry', 'hedge', 'hedge', 'failover', 'forking', 'broadcast'),
    waitMs: ms,
    timeoutMs: maybe(fc.constantFrom(1, 5, 10)),
    deadlineMs: maybe(ms),
    maxOverrunMs: maybe(ms),
    abortAtMs: maybe(ms),
    hasFallback: fc.boolean(),
  }),
}));

const anyRules = fc.record({
  flow: fc.subarray(
    RESOURCES.flatMap((resource) => [
      { resource, grade: 'concurrency', count: 1, maxQueueSize: 3, maxQueueingTimeMs: 15 },
      { resource, count: 200, controlBehavior: 2, maxQueueingTimeMs: 15 },
    ]),
  ),
  degrade: fc.subarray(
    RESOURCES.map((resource) => ({ resource, grade: 'errorCount', count: 1, minRequestAmount: 1, timeWindow: 1 })),
  ),
  faults: fc.subarray(RESOURCES.map((resource) => ({ resource, errorRatio: 0.5, delayMs: 2, expiresAt: 4e12 }))),
});

/** A user's own clock, which runs its timers in order until none is left. */
class StepClock implements Clock {
  readonly timeOrigin = 1_760_000_000_000;
  readonly timers: { due: number; callback: () => void }[] = [];
  #now = 0;

  now = () => this.#now;

  setTimer(callback: () => void, delayMs: number) {
    const timer = { due: this.#now + delayMs, callback };
    this.timers.splice(this.timers.findLastIndex(({ due }) => due <= timer.due) + 1, 0, timer);
    return () => {
      if (this.timers.includes(timer)) this.timers.splice(this.timers.indexOf(timer), 1);
    };
  }

  async runUntil(isDone: () => boolean) {
    for (await new Promise(setImmediate); !isDone(); await new Promise(setImmediate)) {
      const timer = this.timers.shift() ?? expect.fail('a call waits for nothing');
      this.#now = timer.due;
      timer.callback();
    }
  }
}

async function play(rules: object, calls: any[], asyncContext: boolean) {
  const clock = new StepClock();
  let draws = 0;
  const random = () => (++draws * 0.618033988749895) % 1;
  const sentinel = new Sentinel({ clock, random, rules, asyncContext, allowFaults: true });
  sentinel.on('warning', () => {});
  const pool = new ProviderPool(sentinel, 'pool', { providers: ['x', 'y'].map((id) => ({ id, target: id })) });
  const signals: AbortSignal[] = [];
  const problems: unknown[] = [];
  let unsettled = 0;

  const pause = (delayMs: number, signal?: AbortSignal) =>
    new Promise<void>((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => (cancel(), reject(signal!.reason));
      const cancel = clock.setTimer(() => (signal?.removeEventListener('abort', abort), resolve()), delayMs);
      signal?.addEventListener('abort', abort, { once: true });
    });

  async function perform({ afterMs, heedsSignal, end }: any, { signal, entry }: any) {
    unsettled++;
    try {
      if (afterMs !== undefined) await pause(afterMs, heedsSignal ? signal : undefined);
      if (typeof end === 'number') throw httpError(end);
      return end === 'value' ? end : await start(end, asyncContext ? undefined : entry);
    } finally {
      unsettled--;
    }
  }

  async function start(call: any, parent?: unknown): Promise<unknown> {
    const { name, steps, strategy, waitMs, abortAtMs, hasFallback, ...limits } = call;
    const controller = new AbortController();
    const { signal } = controller;
    const cancelAbort = abortAtMs === undefined ? undefined : clock.setTimer(() => controller.abort(), abortAtMs);
    const startedAt = clock.now();
    let attempts = 0;
    let fallbacks = 0;
    let isOver = false;
    const work = (context: any) => {
      if (isOver || signal.aborted || ++attempts > 3) problems.push('work began that nobody wants');
      return perform(steps[(context.attempt - 1) % steps.length], context);
    };
    const fallback = () => (signal.aborted || ++fallbacks > 1) && problems.push('a needless fallback');
    const options = { ...limits, parent, signal, idempotent: true, fallback: hasFallback ? fallback : undefined };
    const repeat = {
      once: {},
      retry: { retry: { backoff: { baseMs: waitMs } } },
      hedge: { hedge: { afterMs: waitMs, attempts: 3 } },
    }[strategy as string];
    signals.push(signal);
    unsettled++;
    try {
      return await (repeat
        ? sentinel.run(name, work, { ...options, ...repeat })
        : pool.call((_, context) => work(context), { ...options, strategy }));
    } catch (error) {
      if (!(error instanceof Error) || error instanceof TypeError) problems.push(error);
      throw error;
    } finally {
      if (clock.now() > startedAt + (call.deadlineMs ?? Infinity) + 0.001) problems.push('past its deadline');
      isOver = true;
      cancelAbort?.();
      unsettled--;
    }
  }

  for (const call of calls) start(call).catch(() => {});
  await clock.runUntil(() => unsettled === 0);
  expect(problems).to.eql([]);
  expect(clock.timers).to.eql([]);
  expect(signals.flatMap((signal) => getEventListeners(signal, 'abort'))).to.eql([]);
  for (const name of RESOURCES) expect(sentinel.stats(name)).to.include({ concurrency: 0, queued: 0 });
  expect(pool.status().map(({ openCalls }) => openCalls)).to.eql([0, 0]);
}

describe('strategies, pools and rules in any combination', () => {
  it('settle every call in time, and leave no permit, timer or listener', async () => {
    const calls = fc.array(anyCall, { minLength: 1, maxLength: 5 });
    await fc.assert(fc.asyncProperty(anyRules, calls, fc.boolean(), play), { seed: 5, numRuns: 80 });
  });
});
