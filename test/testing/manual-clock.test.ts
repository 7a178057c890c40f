import { expect } from 'chai';
import { ManualClock } from 'sentinel-flow/testing';

describe('ManualClock', () => {
  it('fires timers at their due time, ties in the order they were set', () => {
    const clock = new ManualClock();
    const fired: string[] = [];
    const set = (name, delayMs) => clock.setTimer(() => fired.push(`${name}@${clock.now()}`), delayMs);
    set('late', 30);
    set('first', 10);
    set('cancelled', 10)();
    set('second', 10);
    clock.tick(29);
    expect(fired).to.deep.equal(['first@10', 'second@10']);
    expect([clock.now(), clock.pendingTimers]).to.deep.equal([29, 1]);
  });

  it('lets promises settle between timers', async () => {
    const clock = new ManualClock();
    const pause = () => new Promise<void>((resolve) => clock.setTimer(resolve, 10));
    const done = pause()
      .then(pause)
      .then(() => clock.now());
    await clock.advance(100);
    expect(await done).to.equal(20);
  });
});
