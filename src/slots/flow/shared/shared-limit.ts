import { Stage, type Check, type SlotContext } from '../../../core/check.js';
import { failureMode, FixedFallback } from '../../../core/on-failure.js';
import { Behavior, Grade, type FlowRule } from '../../../rules/types.js';
import type { StatNode } from '../../../stats/node.js';
import { localLimit } from '../local-limit.js';
import { WindowLimit } from '../window-limit.js';

/** Which shared counter a limit uses. `resource` (or the group) and `origin` are bounded keys. */
export interface SharedScope {
  readonly ruleKey: string;
  readonly resource: string;
  readonly origin: string | undefined;
}

/** With no coordinator nothing asks Redis, so a cluster rule keeps Sentinel's place, after the local flow rules. */
export function sharedStage(_context: SlotContext): Stage {
  return Stage.flow;
}

/** The check for a `clusterMode` rule, which with no coordinator acts as in an outage with one process. */
export function sharedLimit(
  rule: FlowRule,
  node: StatNode,
  _scope: SharedScope,
  context: SlotContext,
): Check<FlowRule> {
  const mode = failureMode(rule.clusterConfig);
  if (mode === 'allow' || mode === 'block') return new FixedFallback(rule, sharedStage(context), 'flow');
  const exact = mode === 'share' && rule.grade === Grade.qps && rule.controlBehavior === Behavior.reject;
  return exact ? new WindowLimit(rule, rule.windowMs ?? 1000) : localLimit(rule, node, context.clock);
}
