import { figure, type Cause } from '../../core/block.js';
import { BreakerGrade, type DegradeRule } from '../../rules/types.js';

function breakerCause(reason: string, explain: Cause<DegradeRule>['explain']): Cause<DegradeRule> {
  return { kind: 'degrade', reason, explain };
}

function tripOf({ grade, count, slowRatioThreshold }: DegradeRule, observed: number): string {
  if (grade === BreakerGrade.errorCount) return `${observed} errors, against a limit of ${count}`;
  return grade === BreakerGrade.errorRatio
    ? `an error ratio of ${figure(observed)}, against a limit of ${count}`
    : `a ratio of ${figure(observed)} calls slower than ${count} ms, against a limit of ${slowRatioThreshold}`;
}

export const OPEN = breakerCause('open', (rule, observed) => `the breaker opened on ${tripOf(rule, observed)}`);
export const PROBING = breakerCause('halfOpen', () => 'the breaker is half-open, and waits for its probe');
export const RECOVERING = breakerCause('recovering', (_rule, share) => `the breaker admits ${share} of calls so far`);
export const FORCED = breakerCause('forced', () => 'the breaker is forced open');
