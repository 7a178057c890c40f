import { quote } from '../../core/text.js';
import { shown } from '../json-text.js';
import type { LoadBudget } from '../load-budget.js';
import { isKnownClassType, tryItemValue } from '../param-items.js';
import { readNested, withDefaults } from '../read-fields.js';
import { withProblems, type Findings, type RuleFindings } from '../report.js';
import { PARAM_ITEM } from '../shapes.js';
import { Behavior, type ParamFlowItem, type ParamFlowRule } from '../types.js';
import { finishClusterConfig } from './cluster-config.js';
import type { Draft } from './draft.js';

function readItem(written: unknown, path: string, findings: Findings): ParamFlowItem | undefined {
  const values = readNested(written, PARAM_ITEM, path, findings);
  if (!values) return undefined;
  const item = withDefaults({ ...values, object: String(values['object']) }, PARAM_ITEM) as unknown as ParamFlowItem;
  const { object, classType } = item;
  if (tryItemValue(item) === undefined) {
    findings.problem(`${path}.object`, `must be a value of type ${classType}, not ${quote(object)}`);
    return undefined;
  }
  if (classType === undefined ? typeof values['object'] !== 'string' : !isKnownClassType(classType)) {
    const text = `matches only the string ${quote(object)}; for another type set classType to long, double or boolean`;
    findings.warn('itemReadAsString', path, text);
  }
  return Object.freeze(item);
}

function readItems(written: unknown, findings: RuleFindings, budget: LoadBudget): ParamFlowItem[] {
  if (!Array.isArray(written)) {
    findings.problem('paramFlowItemList', `must be a list, not ${shown(written)}`);
    return [];
  }
  budget.spendItems(written.length);
  // When skipping, a bad item costs only itself, as in Sentinel.
  const itemFindings = findings.report.skipsInvalid
    ? withProblems(findings, (field, text) => findings.warn('itemSkipped', field, `${text}; the item is skipped`))
    : findings;
  return Array.from(written, (item, index) => readItem(item, `paramFlowItemList[${index}]`, itemFindings)).filter(
    (item) => item !== undefined,
  );
}

export function finishParamFlow(rule: Draft<ParamFlowRule>, findings: RuleFindings, budget: LoadBudget): void {
  if (rule.controlBehavior !== Behavior.reject && rule.controlBehavior !== Behavior.pacing) {
    findings.warn(
      'noParamWarmUp',
      'controlBehavior',
      'is read as reject (the token bucket): param rules have no warm-up',
    );
    rule.controlBehavior = Behavior.reject;
  }
  rule.paramFlowItemList = Object.freeze(readItems(rule.paramFlowItemList ?? [], findings, budget));
  finishClusterConfig('paramFlow', rule, findings);
}
