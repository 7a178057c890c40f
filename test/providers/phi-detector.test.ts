import { expect } from 'chai';
import fc from 'fast-check';
import { PhiDetector } from 'sentinel-flow/providers';
import { ManualClock } from 'sentinel-flow/testing';

function detectorAfter(intervals: number[], options = {}) {
  const clock = new ManualClock();
  const phi = new PhiDetector({ clock, ...options });
  phi.heartbeat();
  for (const interval of intervals) {
    clock.tick(interval);
    phi.heartbeat();
  }
  return { clock, phi };
}

describe('PhiDetector', () => {
  it('gives -log10 of the normal tail', () => {
    // -log10(erfc(z / sqrt 2) / 2), from the C library's erfc.
    const expected = [
      [-5, 1.2449121375808637e-7],
      [-1, 0.07502601295781802],
      [0, 0.3010299956639812],
      [1, 0.7995455414919704],
      [2.999, 2.868273406123219],
      [3, 2.8696990359293686],
      [5, 6.542645672390654],
      [30, 197.3092092616609],
    ] as const;
    for (const [z, value] of expected) {
      const { clock, phi } = detectorAfter([900, 1100, 900, 1100], { minStdDevMs: 1 });
      clock.tick(1000 + z * 100);
      expect(phi.value(), `z = ${z}`).to.be.closeTo(value, value * 1e-8);
    }
  });

  it('is 0 until it has seen an interval', () => {
    expect(new PhiDetector().value()).to.equal(0);
    const { clock, phi } = detectorAfter([]);
    clock.tick(1e6);
    expect(phi.value()).to.equal(0);
  });

  it('forgets all but the last windowSize intervals', () => {
    const { clock, phi } = detectorAfter([1e12, 100, 100, 100], { windowSize: 3, minStdDevMs: 10 });
    clock.tick(110);
    expect(phi.value()).to.be.closeTo(0.7995455, 1e-6);
  });

  it('stays finite and never falls while no beat comes', () => {
    const gaps = fc.array(fc.integer({ min: 0, max: 1e9 }), { minLength: 1, maxLength: 20 });
    fc.assert(
      fc.property(gaps, gaps, fc.constantFrom(0, 100), (intervals, waits, minStdDevMs) => {
        const { clock, phi } = detectorAfter(intervals, { minStdDevMs });
        let previous = 0;
        for (const wait of waits) {
          clock.tick(wait);
          expect(phi.value()).to.be.within(previous, Number.MAX_VALUE);
          previous = phi.value();
        }
      }),
      { seed: 1 },
    );
  });

  it('refuses bad options', () => {
    expect(() => new PhiDetector({ windowSize: 0 })).to.throw(TypeError, 'windowSize');
    expect(() => new PhiDetector({ minStdDevMs: NaN })).to.throw(TypeError, 'minStdDevMs');
    expect(() => new PhiDetector({ clock: null as any })).to.throw(TypeError, 'clock');
    expect(() => new PhiDetector({ window: 3 } as any)).to.throw(TypeError, 'window');
  });
});
