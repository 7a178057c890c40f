import type { Check } from '../../core/check.js';
import { Grade, type ParamFlowRule } from '../../rules/types.js';
import { ParamConcurrencyCheck } from './concurrency-check.js';
import { ParamRateCheck } from './rate-check.js';
import type { ValueCounts } from './running-values.js';
import type { ParamContext, ValueTable } from './value-table.js';

/** Where one param rule works. */
export interface ParamScope {
  /** The same in every process. */
  readonly ruleKey: string;
  /** A bounded key. */
  readonly resource: string;
  readonly table: ValueTable;
  /** The resource's running calls, by the rule's argument. */
  readonly running: ValueCounts;
}

/** The check that enforces `rule` in this process. */
export function localParamCheck(rule: ParamFlowRule, scope: ParamScope, context: ParamContext): Check<ParamFlowRule> {
  return rule.grade === Grade.concurrency
    ? new ParamConcurrencyCheck(rule, scope.table, scope.running, context)
    : new ParamRateCheck(rule, scope.resource, scope.table, context);
}
