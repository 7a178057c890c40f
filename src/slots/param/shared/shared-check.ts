import { Stage, type Check } from '../../../core/check.js';
import { failureMode, FixedFallback } from '../../../core/on-failure.js';
import { Grade, type ParamFlowRule } from '../../../rules/types.js';
import { localParamCheck, type ParamScope } from '../local-check.js';
import type { ParamContext } from '../value-table.js';

/** The check for a `clusterMode` rule, which with no coordinator acts as in an outage with one process. */
export function sharedParamCheck(rule: ParamFlowRule, scope: ParamScope, context: ParamContext): Check<ParamFlowRule> {
  const mode = failureMode(rule.clusterConfig);
  // Sentinel keeps concurrency by value in each process.
  const staysLocal = rule.grade === Grade.concurrency && rule.clusterConfig?.flowId !== undefined;
  if (!staysLocal && (mode === 'allow' || mode === 'block')) return new FixedFallback(rule, Stage.param, 'paramFlow');
  return localParamCheck(rule, scope, context);
}
