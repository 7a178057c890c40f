import type { Findings } from '../report.js';
import type { AuthorityRule, FaultRule, RuleKind, RuleSet, SystemRule } from '../types.js';
import { finishDegrade } from './degrade.js';
import type { Draft, Finisher } from './draft.js';
import { finishFlow } from './flow.js';
import { finishParamFlow } from './param-flow.js';

const SYSTEM_THRESHOLDS = [
  'qps',
  'maxThread',
  'avgRt',
  'highestSystemLoad',
  'highestCpuUsage',
  'maxEventLoopDelayMs',
] as const;

function finishSystem(rule: Draft<SystemRule>, findings: Findings): void {
  const unset = SYSTEM_THRESHOLDS.filter((name) => rule[name] < 0);
  for (const name of unset) rule[name] = -1;
  if (unset.length === SYSTEM_THRESHOLDS.length)
    findings.warn('emptyRule', '', 'sets no threshold, so it limits nothing');
  if (rule.maxEventLoopDelayMs === 0) findings.problem('maxEventLoopDelayMs', 'must be > 0, or -1 for unset, not 0');
}

function finishAuthority(rule: Draft<AuthorityRule>, findings: Findings): void {
  if (!/[^\s,]/.test(rule.limitApp)) findings.problem('limitApp', 'must name at least one origin');
}

function finishFault(rule: Draft<FaultRule>, findings: Findings): void {
  if (rule.errorRatio === 0 && rule.delayMs === 0) findings.problem('errorRatio', 'or delayMs must be above 0');
}

export const FINISHERS: { readonly [Kind in RuleKind]?: Finisher<RuleSet[Kind][number]> } = {
  flow: finishFlow,
  degrade: finishDegrade,
  system: finishSystem,
  authority: finishAuthority,
  paramFlow: finishParamFlow,
  faults: finishFault,
};
