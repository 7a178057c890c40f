import { expect } from 'chai';
import { parseRules, RuleError } from 'sentinel-flow';

/** The error with which the input is refused. */
export function refusalOf(input, options?): RuleError {
  try {
    parseRules(input, options);
  } catch (error) {
    if (error instanceof RuleError) return error;
    throw error;
  }
  return expect.fail('the rules were accepted');
}

/** One rule in its normal form. */
export function read(kind, rule) {
  return parseRules([rule], { kind }).rules[kind][0];
}

export function warningsOf(input, options?) {
  return parseRules(input, options).warnings.map(({ code }) => code);
}

/** The least that each kind needs. */
export const MINIMAL = {
  flow: { resource: 'a', count: 5 },
  degrade: { resource: 'a', count: 1, timeWindow: 5 },
  system: { qps: 5 },
  authority: { resource: 'a', limitApp: 'web' },
  paramFlow: { resource: 'a', paramIdx: 0, count: 5 },
  switches: { name: 'a', on: true },
  faults: { resource: 'a', delayMs: 5, expiresAt: 1_900_000_000_000 },
};

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}
