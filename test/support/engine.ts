import { Sentinel, type SentinelOptions } from 'sentinel-flow';
import { ManualClock } from 'sentinel-flow/testing';

/** An engine on a manual clock, with its warnings collected and shorthands for making calls. */
export function setUp(rules = {}, options: SentinelOptions = {}) {
  const clock = new ManualClock();
  const sentinel = new Sentinel({ clock, rules, ...options });
  const warnings: { code: string; message: string }[] = [];
  sentinel.on('warning', (warning) => warnings.push(warning));

  /** One whole call. Gives its block, or undefined if it passed. */
  const call = (resource, callOptions?, outcome?) => {
    const result = sentinel.tryEntry(resource, callOptions);
    if (result.blocked) return result;
    result.exit(outcome);
    return undefined;
  };
  /** How many of `times` whole calls pass. */
  const passes = (times, resource, callOptions?, outcome?) =>
    Array.from({ length: times }, () => call(resource, callOptions, outcome)).filter((block) => !block).length;
  /** An entry that must be admitted at once. */
  const open = (resource, callOptions?) => {
    const result = sentinel.tryEntry(resource, callOptions);
    if (result.blocked) throw new Error(result.message);
    return result;
  };
  /** Starts a call that may wait. Its `entry` or `error` is filled in when it settles. */
  const start = (resource, callOptions?) => {
    const state: { entry?; error? } = {};
    sentinel.entry(resource, callOptions).then(
      (entry) => (state.entry = entry),
      (error) => (state.error = error),
    );
    return state;
  };
  const states = (resource) => sentinel.breakers(resource).map(({ state }) => state);
  return { clock, sentinel, warnings, call, passes, open, start, states };
}

export const FAILED = { failed: true };

/** What a promise rejects with. Fails if it resolves. */
export function rejectionOf(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`expected a rejection, got ${String(value)}`)),
    (error) => error,
  );
}
