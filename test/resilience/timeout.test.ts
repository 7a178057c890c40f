import { getEventListeners } from 'node:events';
import { expect } from 'chai';
import { TimeoutError } from 'sentinel-flow';
import { AT_ONCE, never, setUp } from './helpers.js';

const breaker = { resource: 'a', grade: 'errorCount', count: 0, minRequestAmount: 1, timeWindow: 100 };
const bulkhead = { resource: 'a', grade: 'concurrency', count: 1, maxQueueSize: 5, maxQueueingTimeMs: 1000 };

describe('timeouts', () => {
  it('rejects with TimeoutError and aborts the signal, even one first read afterwards', async () => {
    const { sentinel, recorded, settle } = setUp();
    const work = recorded(never);
    const { error, at } = await settle(sentinel.run('a', work, { timeoutMs: 100 }));
    expect(at).to.equal(100);
    expect(error).to.be.instanceOf(TimeoutError);
    expect(error).to.include({ code: 'SENTINEL_TIMEOUT', resource: 'a', reason: 'timeout', limitMs: 100 });
    expect(work.contexts[0]!.signal.reason).to.equal(error);
  });

  it('counts the failure at once, and holds the permit until the work settles', async () => {
    const { sentinel, clock, after, settle } = setUp({ rules: { degrade: [breaker] } });
    await settle(
      sentinel.run('a', () => after(300), { timeoutMs: 100, isFailure: () => false }),
      100,
    );
    expect(sentinel.stats('a')).to.include({ exception: 1, timeouts: 1, concurrency: 1 });
    expect(sentinel.breakers('a')[0]!.state).to.equal('open');
    await clock.advance(200);
    expect(sentinel.stats('a')).to.include({ success: 1, concurrency: 0 });
    expect(clock.pendingTimers).to.equal(0);
  });

  for (const maxOverrunMs of [undefined, 500]) {
    it(`frees the permit of work that never settles after ${maxOverrunMs ?? 'the default'} ms, and warns`, async () => {
      const { sentinel, clock, warnings, settle } = setUp();
      await settle(sentinel.run('a', never, { timeoutMs: 100, maxOverrunMs }), 99 + (maxOverrunMs ?? 60_000));
      expect(sentinel.stats('a').concurrency).to.equal(1);
      await clock.advance(1);
      expect(sentinel.stats('a').concurrency).to.equal(0);
      expect(warnings).to.eql(['workNeverSettled']);
    });
  }

  it('gives each attempt its own time, entry and signal, within the deadline', async () => {
    const { sentinel, recorded, settle } = setUp();
    const work = recorded(never);
    const retry = { attempts: 9, backoff: AT_ONCE };
    const { error, at } = await settle(
      sentinel.run('a', work, { timeoutMs: 100, deadlineMs: 250, idempotent: true, retry }),
    );
    expect(work.times).to.eql([0, 100, 200]);
    expect([at, error.reason, error.limitMs]).to.eql([250, 'deadline', 250]);
    expect(new Set(work.contexts.flatMap(({ entry, signal }) => [entry, signal])).size).to.equal(6);
  });

  it('is never early on the real clock', async () => {
    const { sentinel } = setUp({ clock: undefined });
    for (const timeoutMs of [0.5, 1, 2.5, 5, 20]) {
      const start = performance.now();
      const error = await sentinel.run('a', never, { timeoutMs }).catch((thrown: unknown) => thrown);
      expect(error).to.be.instanceOf(TimeoutError);
      expect(performance.now() - start).to.be.at.least(timeoutMs);
    }
  });

  it('runs nothing when no time is left', async () => {
    const { sentinel, recorded, settle } = setUp();
    const work = recorded(() => 1);
    expect((await settle(sentinel.run('a', work, { deadlineMs: 0 }))).error).to.be.instanceOf(TimeoutError);
    expect(work.times).to.eql([]);
    expect(sentinel.stats('a').total.pass).to.equal(0);
  });

  it('starts the timeout at admission, but counts queueing against the deadline', async () => {
    const { sentinel, clock, after, watch } = setUp({ rules: { flow: [bulkhead] } });
    watch(sentinel.run('a', () => after(200)));
    const late = watch(sentinel.run('a', () => 'ran', { deadlineMs: 50 }));
    const patient = watch(sentinel.run('a', () => after(40, 'ran'), { timeoutMs: 50 }));
    await clock.advance(240);
    expect([late.at, late.error.reason]).to.eql([50, 'deadline']);
    expect(patient).to.eql({ value: 'ran', at: 240 });
    expect(sentinel.stats('a')).to.include({ concurrency: 0, queued: 0, exception: 0 });
    expect(clock.pendingTimers).to.equal(0);
  });

  it("rejects at the caller's abort, which is no failure and gets no fallback", async () => {
    const { sentinel, recorded, settle } = setUp({ rules: { degrade: [breaker] } });
    const controller = new AbortController();
    const work = recorded(never);
    const result = sentinel.run('a', work, { timeoutMs: 100, signal: controller.signal, fallback: () => 'spare' });
    controller.abort('enough');
    expect(await settle(result, 200)).to.eql({ error: 'enough', at: 0 });
    expect(work.contexts[0]!.signal.reason).to.equal('enough');
    expect(sentinel.stats('a')).to.include({ exception: 0, timeouts: 0, concurrency: 1 });
    expect(sentinel.breakers('a')[0]!.state).to.equal('closed');
  });

  it('leaves the queue at an abort, and runs nothing under a signal that has aborted', async () => {
    const { sentinel, recorded, settle } = setUp({ rules: { flow: [bulkhead] } });
    const controller = new AbortController();
    const options = { deadlineMs: 500, signal: controller.signal };
    const holder = await sentinel.entry('a');
    const work = recorded(() => 1);
    const queued = sentinel.run('a', work, options);
    controller.abort('enough');
    holder.exit();
    expect((await settle(queued, 0)).error).to.equal('enough');
    expect((await settle(sentinel.run('a', work, options), 0)).error).to.equal('enough');
    expect(work.times).to.eql([]);
    expect(sentinel.stats('a')).to.include({ concurrency: 0, queued: 0 });
  });

  it('leaves no timer or listener behind', async () => {
    const { sentinel, clock, failing, settle } = setUp();
    const { signal } = new AbortController();
    const common = { signal, timeoutMs: 9000, deadlineMs: 20_000, idempotent: true } as const;
    for (const options of [common, { ...common, retry: {} }, { ...common, hedge: { afterMs: 5000 } }]) {
      for (const work of [() => 1, failing()]) await settle(sentinel.run('a', work, options), 1000);
      expect(clock.pendingTimers).to.equal(0);
      expect(getEventListeners(signal, 'abort')).to.eql([]);
    }
  });

  for (const asyncContext of [false, true]) {
    describe(`nested calls, through ${asyncContext ? 'async context' : 'parent'}`, () => {
      it('inherit what is left of the deadline', async () => {
        const { sentinel, clock, after, watch } = setUp({ asyncContext });
        let inner: ReturnType<typeof watch> = {};
        const outer = sentinel.run(
          'outer',
          async ({ entry }) => {
            await after(30);
            inner = watch(sentinel.run('inner', never, asyncContext ? undefined : { parent: entry }));
            return never();
          },
          { timeoutMs: 100 },
        );
        watch(outer);
        await clock.advance(200);
        expect(inner.at).to.equal(100);
        expect(inner.error).to.include({ resource: 'inner', reason: 'deadline', limitMs: 70 });
      });

      it('are free of the deadline of a call that has finished', async () => {
        const { sentinel, after, settle } = setUp({ asyncContext });
        const { later } = await sentinel.run(
          'outer',
          ({ entry }) => ({
            later: after(500).then(() => sentinel.run('inner', () => 'ran', asyncContext ? {} : { parent: entry })),
          }),
          { timeoutMs: 100 },
        );
        expect((await settle(later)).value).to.equal('ran');
      });

      it('keep their parent on a retry', async () => {
        const { sentinel, failing, settle } = setUp({ asyncContext });
        const work = failing();
        await settle(
          sentinel.run('outer', ({ entry }) =>
            sentinel.run('inner', work, { parent: asyncContext ? undefined : entry, idempotent: true, retry: {} }),
          ),
        );
        expect(work.contexts.map(({ entry }) => entry.entrance)).to.eql(['outer', 'outer', 'outer']);
      });
    });
  }
});

describe('maxOverrunMs with only a signal', () => {
  it('frees the concurrency of work that ignores the abort', async () => {
    const { sentinel, clock, watch } = setUp();
    const controller = new AbortController();
    const seen = watch(sentinel.run('a', never, { signal: controller.signal, maxOverrunMs: 50 }));
    controller.abort('gone');
    await clock.advance(49);
    expect([seen.error, sentinel.stats('a').concurrency]).to.eql(['gone', 1]);
    await clock.advance(1);
    expect(sentinel.stats('a').concurrency).to.equal(0);
  });
});
