import type { Findings } from '../report.js';
import { BreakerGrade, type DegradeRule } from '../types.js';
import type { Draft } from './draft.js';

export function finishDegrade(rule: Draft<DegradeRule>, findings: Findings): void {
  if (rule.force) {
    rule.count ??= 0;
    rule.timeWindow ??= 1;
  }
  if (rule.count === undefined) findings.problem('count', 'is required: a number >= 0');
  if (rule.timeWindow === undefined) findings.problem('timeWindow', 'is required: the seconds to stay open');
  if (rule.grade === BreakerGrade.errorRatio && rule.count > 1) {
    findings.problem('count', `must be a ratio from 0 to 1 for grade errorRatio, not ${rule.count}`);
  }
  if (rule.grade === BreakerGrade.slowRatio && (rule.slowRatioThreshold < 0 || rule.slowRatioThreshold > 1)) {
    findings.problem('slowRatioThreshold', `must be a ratio from 0 to 1, not ${rule.slowRatioThreshold}`);
  }
  if (rule.statIntervalMs % (rule.sampleCount ?? 1) !== 0) {
    findings.problem(
      'sampleCount',
      `must divide statIntervalMs (${rule.statIntervalMs}), and ${rule.sampleCount} does not`,
    );
  }
  Object.freeze(rule.recovery?.steps);
}
