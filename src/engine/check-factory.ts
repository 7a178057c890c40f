import type { Check } from '../core/check.js';
import type { Fleet } from '../core/coordinator.js';
import { DryRun } from '../core/dry-run.js';
import { itemValue } from '../rules/param-items.js';
import type { AuthorityRule, DegradeRule, FaultRule, FlowRule, ParamFlowRule, Rule } from '../rules/types.js';
import { AuthorityCheck, listedOrigins } from '../slots/authority/authority-check.js';
import { Breaker } from '../slots/breaker/breaker.js';
import { FaultCheck } from '../slots/fault/fault-check.js';
import { flowCheck, type FlowContext } from '../slots/flow/flow-check.js';
import { localParamCheck } from '../slots/param/local-check.js';
import type { RunningValues } from '../slots/param/running-values.js';
import { sharedParamCheck } from '../slots/param/shared/shared-check.js';
import { ValueTable, type ParamContext } from '../slots/param/value-table.js';
import type { SystemContext } from '../slots/system/system-checks.js';
import type { Resource } from '../stats/resource.js';
import type { LoadedRule } from './loaded-rule.js';

/** Everything that the built-in slots need of the engine. */
export interface EngineContext extends FlowContext, ParamContext, SystemContext {
  /** Set before the first call, if there is a coordinator. */
  fleet: Fleet | undefined;
}

/** A rule at work on one resource. */
export interface ActiveRule {
  readonly loaded: LoadedRule;
  readonly check: Check;
  /** The breaker behind the check, which hears of every completed call. */
  readonly breaker: Breaker | undefined;
}

export function activate(
  loaded: LoadedRule,
  resource: Resource,
  runningAt: (paramIdx: number) => RunningValues,
  context: EngineContext,
): ActiveRule {
  const active = (check: Check<Rule>, breaker?: Breaker): ActiveRule => {
    const isDryRun = 'dryRun' in loaded.rule && loaded.rule.dryRun;
    return { loaded, check: isDryRun ? new DryRun(check, context) : check, breaker };
  };
  switch (loaded.kind) {
    case 'flow': {
      // A flow rule makes its own dry runs, one for each node that it reads.
      const check = flowCheck(loaded.rule as FlowRule, loaded.lastingKey, resource, context);
      return { loaded, check, breaker: undefined };
    }
    case 'degrade': {
      const breaker = new Breaker(loaded.rule as DegradeRule, resource.name, context);
      return active(breaker, breaker);
    }
    case 'authority': {
      const rule = loaded.rule as AuthorityRule;
      const listed = loaded.sharedState(() => listedOrigins(rule));
      return active(new AuthorityCheck(rule, listed));
    }
    case 'paramFlow': {
      const rule = loaded.rule as ParamFlowRule;
      const table = loaded.sharedState(() => valueTable(rule, context));
      const scope = { ruleKey: loaded.lastingKey, resource: resource.name, table, running: runningAt(rule.paramIdx) };
      return active((rule.clusterMode ? sharedParamCheck : localParamCheck)(rule, scope, context));
    }
    default:
      return active(new FaultCheck(loaded.rule as FaultRule, context));
  }
}

function valueTable(rule: ParamFlowRule, context: ParamContext): ValueTable {
  const exceptions = rule.paramFlowItemList.map((item) => [itemValue(item), item.count] as const);
  return new ValueTable(rule, exceptions, context);
}
