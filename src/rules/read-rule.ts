import { fromGolang, unwrapEntity } from './dialects.js';
import { entriesOf, shown } from './json-text.js';
import type { Finisher } from './kinds/draft.js';
import { FINISHERS } from './kinds/index.js';
import type { LoadBudget } from './load-budget.js';
import { readFields, readNested, withDefaults, type Values } from './read-fields.js';
import type { RuleFindings } from './report.js';
import { SHAPES } from './shapes.js';
import type { Rule, RuleKind } from './types.js';

const LABELS = new Set(['resource', 'group', 'name']);

function checkResource({ resource, regex }: Values, findings: RuleFindings, budget: LoadBudget): void {
  if (typeof resource !== 'string') return;
  if (regex) {
    const problem = budget.spendPattern(resource);
    if (problem) findings.problem('resource', problem);
  } else if (resource === '*') {
    findings.problem('resource', '"*" is not a wildcard; for every resource write ".*" with "regex": true');
  }
}

function checkPadding(rule: Values, findings: RuleFindings): void {
  for (const field of ['resource', 'group', 'refResource', 'name']) {
    const name = rule[field];
    if (typeof name === 'string' && name !== name.trim()) {
      findings.warn('paddedName', field, 'begins or ends with white space, which is part of the name');
    }
  }
}

/** One rule in its final form, or undefined once `findings` holds its problems. */
export function readRule(
  kind: RuleKind,
  written: unknown,
  findings: RuleFindings,
  budget: LoadBudget,
): Rule | undefined {
  const outer = entriesOf(written);
  if (!outer) {
    findings.problem('', `must be an object, not ${shown(written)}`);
    return undefined;
  }
  const shape = SHAPES[kind];
  const unwrapped = unwrapEntity(outer, findings);
  findings.label = unwrapped.find(([key]) => LABELS.has(shape.nameOf(key) ?? ''))?.[1];
  const entries = fromGolang(kind, unwrapped, findings);
  const values = entries && readFields(entries, shape, findings);
  if (!values) return undefined;

  const draft = withDefaults(values, shape);
  for (const name of ['adaptive', 'recovery']) {
    const nestedShape = shape.fields[name]?.shape;
    if (!nestedShape || draft[name] === undefined) continue;
    const nested = readNested(draft[name], nestedShape, name, findings);
    draft[name] = nested && Object.freeze(withDefaults(nested, nestedShape));
  }
  draft['dryRun'] ||= undefined;
  checkResource(draft, findings, budget);
  checkPadding(draft, findings);
  (FINISHERS[kind] as Finisher<Values> | undefined)?.(draft, findings, budget);
  return findings.problems.length > 0 ? undefined : (Object.freeze(withDefaults(draft, shape)) as unknown as Rule);
}
