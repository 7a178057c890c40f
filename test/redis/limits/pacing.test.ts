import { expect } from 'chai';
import { ManualClock } from 'sentinel-flow/testing';
import { eventually } from '../../support/eventually.js';
import { flow, paramFlow, passes, refusal, useFleet } from './fleet.js';

const MINUTE = 60_000;

describe('fleet-wide pacing', () => {
  const fleet = useFleet();
  const onceAMinute = { count: 1, windowMs: MINUTE, controlBehavior: 'pacing' };

  it('gives the calls of all processes evenly spaced turns, as far as the queue reaches', async () => {
    const clock = new ManualClock();
    const engines = await fleet.several(2, flow({ ...onceAMinute, maxQueueingTimeMs: 3.5 * MINUTE }), { clock });
    const minutes: number[] = [];
    const reasons: string[] = [];
    for (const sentinel of [...engines, ...engines, ...engines]) {
      void refusal(sentinel).then((error) => (error ? reasons.push(error.reason) : minutes.push(clock.now() / MINUTE)));
    }
    await eventually(() => reasons.length === 2 && minutes.length === 1 && clock.pendingTimers === 3);
    await clock.advance(4 * MINUTE);
    expect(minutes.map(Math.round)).to.deep.equal([0, 1, 2, 3]);
    expect(reasons).to.deep.equal(['queueTimeout', 'queueTimeout']);
  });

  it('takes no turn for a call that cannot wait so long, and has back the turn of one that leaves', async () => {
    const clock = new ManualClock();
    const sentinel = await fleet.join(flow({ ...onceAMinute, maxQueueingTimeMs: 1.5 * MINUTE }), { clock });
    await passes(sentinel, 1);
    expect(await refusal(sentinel, { maxWaitMs: 1000 })).to.include({ reason: 'wouldWait' });
    const controller = new AbortController();
    const leaving = sentinel.entry('api', { signal: controller.signal }).catch(() => {});
    await eventually(() => clock.pendingTimers === 1);
    expect(await refusal(sentinel, { maxWaitMs: 1000 })).to.include({ reason: 'queueTimeout' });
    controller.abort();
    await leaving;
    await eventually(async () => (await refusal(sentinel, { maxWaitMs: 1000 }))?.reason === 'wouldWait');
  });

  it('starts three times as far apart with warm-up', async () => {
    const sentinel = await fleet.join(flow({ count: 0.01, controlBehavior: 'warmUpPacing', warmUpPeriodSec: 36_000 }));
    const errors = await Promise.all([refusal(sentinel), refusal(sentinel)]);
    expect(errors[1]!.retryAfterMs).to.be.closeTo(300_000 - 500, 1);
  });

  it('paces each parameter value apart', async () => {
    const engines = await fleet.several(2, paramFlow({ count: 1, durationInSec: 60, controlBehavior: 'pacing' }));
    for (const value of ['a', 'b']) expect(await passes(engines, 3, { args: [value] })).to.equal(1);
  });
});
