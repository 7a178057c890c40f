// One process of a fleet, for the tests that need real ones.
import { BlockedError, Sentinel } from 'sentinel-flow';
import { RedisCoordinator } from 'sentinel-flow/redis';
import { offerLoad } from '../../support/load.mjs';
import { serve } from '../../support/serve.mjs';

let sentinel;
let events;

/** An hour ahead of the others, and with another zero. */
const skewedClock = {
  timeOrigin: performance.timeOrigin + 3_600_000 - 12_345,
  now: () => performance.now() + 12_345,
  setTimer(callback, delayMs) {
    const timer = setTimeout(() => callback(), delayMs);
    return () => clearTimeout(timer);
  },
};

/** Anything but a refusal fails the test. */
function refused(error) {
  if (error instanceof BlockedError) return false;
  throw error;
}

const call = () => sentinel.run('api', () => true).catch(refused);

serve({
  async open({ rules, skewed, ...coordinator }) {
    const cluster = new RedisCoordinator({ timeoutMs: 10_000, ...coordinator });
    sentinel = new Sentinel({ rules, cluster, ...(skewed && { clock: skewedClock }) });
    events = [];
    sentinel.on('cluster', ({ state }) => events.push(state));
    await sentinel.ready();
  },
  close: () => sentinel?.close(),
  events: () => events,
  load: (startAt, phases) => offerLoad(call, startAt, phases),
  /** Enters, and never exits. */
  hold: () => sentinel.entry('api').then(() => true, refused),
  /** Stalls the event loop while requests are in flight. */
  async stall(calls, ms) {
    const passed = Promise.all(Array.from({ length: calls }, call));
    await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
    return (await passed).filter(Boolean).length;
  },
});
