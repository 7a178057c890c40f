import type { Rule, RuleKind } from './types.js';

// Parsed rules have one key order, so equal rules give equal JSON.

/** Equal for parsed rules that differ only in `id`. */
export function ruleKey(kind: RuleKind, rule: Rule): string {
  return kind + JSON.stringify({ ...rule, id: undefined });
}

/** Equal for parsed rules that keep their state over a load: a flow rule may also differ in `count`. */
export function stateKey(kind: RuleKind, rule: Rule): string {
  return kind === 'flow' ? kind + JSON.stringify({ ...rule, id: undefined, count: undefined }) : ruleKey(kind, rule);
}
