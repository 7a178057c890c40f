import { expect } from 'chai';
import fc from 'fast-check';
import { FAILED, setUp } from '../support/engine.js';

describe('statistics', () => {
  it('are zeros for an unseen name, which reading does not create', () => {
    const { sentinel } = setUp();
    expect(sentinel.stats('a')).to.include({ pass: 0, block: 0, success: 0, exception: 0, avgRt: 0, concurrency: 0 });
    expect(sentinel.snapshot().resources).to.deep.equal([]);
  });

  it('agree with a plain list of events, in the second window, the minute window and in all', () => {
    const gap = fc.oneof(fc.nat(700), fc.constantFrom(499.5, 500, 1000, 29_000, 59_500, 61_000));
    const event = fc.record({ gap, count: fc.integer({ min: 1, max: 3 }), rt: fc.nat(600), failed: fc.boolean() });
    const property = fc.property(fc.array(event, { maxLength: 60, size: 'max' }), (events) => {
      const { sentinel, clock, open } = setUp();
      const log: { at: number; pass?; success?; exception?; rt? }[] = [];
      const expected = (bucketMs, buckets) => {
        const from = (Math.floor(clock.now() / bucketMs) - buckets + 1) * bucketMs;
        const sum = (field) => log.filter(({ at }) => at >= from).reduce((total, one) => total + (one[field] ?? 0), 0);
        return {
          pass: sum('pass'),
          success: sum('success'),
          exception: sum('exception'),
          avgRt: sum('rt') / sum('success') || 0,
        };
      };
      for (const { gap, count, rt, failed } of events) {
        const entry = open('a', { count });
        log.push({ at: clock.now(), pass: count });
        clock.tick(rt);
        entry.exit({ failed });
        log.push({ at: clock.now(), success: count, exception: failed ? count : 0, rt: rt * count });
        clock.tick(gap);
        const stats = sentinel.stats('a');
        expect(stats).to.include(expected(500, 2));
        expect(stats.minute).to.include(expected(1000, 60));
        expect(stats.total).to.include(expected(1000, Infinity));
      }
    });
    fc.assert(property, { seed: 3, numRuns: 80 });
  });

  it('weigh a batch alike in completions and time', () => {
    const { sentinel, clock, open } = setUp();
    const entry = open('a', { count: 5 });
    clock.tick(40);
    entry.exit();
    expect(sentinel.stats('a')).to.include({ success: 5, avgRt: 40 });
  });

  it('are kept by origin, entrance and group, and for inbound calls', () => {
    const { sentinel, call, open } = setUp();
    const early = open('a');
    call('a', { origin: 'app', entrance: 'web', group: 'g', inbound: true }, FAILED);
    call('b', { group: 'g' });
    early.exit();
    expect(sentinel.stats('a', { origin: 'app' })).to.include({ pass: 1, exception: 1 });
    expect(sentinel.stats('a', { entrance: 'web' })).to.include({ pass: 1, exception: 1 });
    expect(sentinel.stats('a', { entrance: 'sentinel_default_context' })).to.include({
      pass: 1,
      success: 1,
      exception: 0,
      concurrency: 0,
    });
    expect(sentinel.groupStats('g')).to.include({ pass: 2 });
    expect(sentinel.inboundStats()).to.include({ pass: 1 });
    const snapshot = sentinel.snapshot();
    expect(snapshot.resources[0]!.origins.map(({ name }) => name)).to.deep.equal(['app']);
    expect(structuredClone(snapshot)).to.deep.equal(snapshot);
  });

  it('give percentiles within 7%, and forget them after a minute', () => {
    for (const unitMs of [0.01, 1, 1000]) {
      const { sentinel, clock, open } = setUp();
      const entries = Array.from({ length: 100 }, () => open('a'));
      for (const entry of entries) {
        clock.tick(unitMs / 4);
        entry.exit();
      }
      const { latency } = sentinel.stats('a');
      for (const rank of [50, 90, 95, 99]) expect(latency[`p${rank}`] / ((rank * unitMs) / 4)).to.be.closeTo(1, 0.07);
      clock.tick(60_000);
      expect(sentinel.stats('a').latency.p99).to.equal(0);
    }
  });

  it('count what each rule blocked and queued', async () => {
    const { sentinel, start, clock } = setUp({ flow: [{ resource: 'a', count: 4, controlBehavior: 'pacing' }] });
    for (let index = 0; index < 6; index++) start('a');
    await clock.advance(500);
    const [hits] = sentinel.snapshot().ruleHits;
    expect(hits).to.deep.include({ kind: 'flow', index: 0, queued: 2, blocked: 3 });
    expect(hits!.last).to.deep.equal({ time: clock.timeOrigin, resource: 'a', reason: 'queueTimeout' });
  });
});
