import { expect } from 'chai';
import fc from 'fast-check';
import { httpError, never, setUp } from './helpers.js';

const hedged = { idempotent: true, hedge: { afterMs: 50 } } as const;
const oneAtATime = { resource: 'a', grade: 'concurrency', count: 1 };

describe('hedging', () => {
  it('starts nothing more for a quick call', async () => {
    const { sentinel, after, recorded, settle } = setUp();
    const work = recorded(() => after(49, 'quick'));
    expect((await settle(sentinel.run('a', work, hedged))).value).to.equal('quick');
    expect(work.times).to.eql([0]);
  });

  for (const [winner, secondMs, at] of [
    [2, 10, 60],
    [1, 500, 200],
  ] as const) {
    it(`takes attempt ${winner} when it ends first, and aborts and ignores the other`, async () => {
      const { sentinel, clock, after, recorded, settle } = setUp();
      const work = recorded(async ({ attempt, signal }) => {
        await after(attempt === 1 ? 200 : secondMs);
        signal.throwIfAborted();
        return attempt;
      });
      expect(await settle(sentinel.run('a', work, hedged), 600)).to.eql({ value: winner, at });
      expect(work.contexts.map(({ signal }) => signal.aborted)).to.eql([winner !== 1, winner !== 2]);
      expect(sentinel.stats('a')).to.include({ hedges: 1, exception: 0, concurrency: 0 });
      expect(clock.pendingTimers).to.equal(0);
    });
  }

  it('spaces further attempts, and ends them all at the deadline', async () => {
    const { sentinel, recorded, settle } = setUp();
    const work = recorded(never);
    const { error, at } = await settle(
      sentinel.run('a', work, { ...hedged, deadlineMs: 400, hedge: { afterMs: 50, attempts: 3 } }),
    );
    expect(work.times).to.eql([0, 50, 100]);
    expect([error.reason, at]).to.eql(['deadline', 400]);
    expect(work.contexts.map(({ signal }) => signal.aborted)).to.eql([true, true, true]);
  });

  it('waits for the other attempt when one fails', async () => {
    const { sentinel, after, settle } = setUp();
    const result = sentinel.run(
      'a',
      ({ attempt }) => (attempt === 1 ? after(200, 'slow') : Promise.reject(new Error('no'))),
      hedged,
    );
    expect(await settle(result)).to.eql({ value: 'slow', at: 200 });
  });

  it('hedges at once after a transient failure, but not after any other, or against Retry-After', async () => {
    const { sentinel, failing, settle } = setUp();
    for (const [error, times] of [
      [httpError(503), [0, 0]],
      [httpError(404), [0]],
      [httpError(429, { 'retry-after': '1' }), [0]],
    ] as const) {
      const work = failing(() => error);
      expect((await settle(sentinel.run('a', work, hedged), 0)).error).to.equal(error);
      expect(work.times).to.eql(times);
    }
  });

  it("throws the work's error, not the block of its hedge", async () => {
    const { sentinel, after, settle } = setUp({ rules: { flow: [oneAtATime] } });
    const { error } = await settle(
      sentinel.run('a', () => after(200).then(() => Promise.reject(httpError(500))), hedged),
    );
    expect(error.status).to.equal(500);
    expect(sentinel.stats('a').total.block).to.equal(1);
  });

  it('takes a queued hedge out of the queue', async () => {
    const { sentinel, clock, after, recorded, settle } = setUp({
      rules: { flow: [{ resource: 'a', count: 1, controlBehavior: 'pacing', maxQueueingTimeMs: 5000 }] },
    });
    const work = recorded(() => after(200, 'first'));
    expect((await settle(sentinel.run('a', work, hedged), 200)).value).to.equal('first');
    expect(work.times).to.eql([0]);
    expect(sentinel.stats('a')).to.include({ hedges: 1, queued: 0, concurrency: 0 });
    expect(clock.pendingTimers).to.equal(0);
  });

  it('settles every call and frees everything, in any mix with retries, timeouts, queues and aborts', async () => {
    const ms = fc.integer({ min: 1, max: 12 }).map((tens) => tens * 10);
    const maybeMs = fc.option(ms, { nil: undefined });
    const attempts = fc.array(fc.record({ ms, fails: fc.boolean() }), { minLength: 3, maxLength: 3 });
    const call = fc.record({ attempts, timeoutMs: maybeMs, deadlineMs: maybeMs, abortMs: maybeMs, afterMs: maybeMs });
    const property = fc.asyncProperty(fc.array(call, { maxLength: 8 }), async (calls) => {
      const flow = [{ ...oneAtATime, count: 2, maxQueueSize: 4, maxQueueingTimeMs: 100 }];
      const { sentinel, clock, after, watch } = setUp({ rules: { flow }, random: () => 0.5 });
      let running = 0;
      let most = 0;
      const results = calls.map(({ attempts, abortMs, afterMs, ...limits }) => {
        const controller = new AbortController();
        if (abortMs) clock.setTimer(() => controller.abort(), abortMs);
        const work = async ({ attempt }: { attempt: number }) => {
          most = Math.max(most, ++running);
          await after(attempts[attempt - 1]!.ms);
          running--;
          if (attempts[attempt - 1]!.fails) throw httpError(503);
        };
        const repeat = afterMs ? { hedge: { afterMs, attempts: 3 } } : { retry: {} };
        return watch(sentinel.run('a', work, { ...limits, ...repeat, idempotent: true, signal: controller.signal }));
      });
      await clock.advance(2000);
      results.forEach(({ at }, index) =>
        expect(at).to.be.at.most(Math.min(calls[index]!.deadlineMs ?? 2000, calls[index]!.abortMs ?? 2000)),
      );
      expect(most).to.be.at.most(2);
      expect(sentinel.stats('a')).to.include({ concurrency: 0, queued: 0 });
      expect(clock.pendingTimers).to.equal(0);
    });
    await fc.assert(property, { seed: 5, numRuns: 200 });
  });
});
