/** What the parts built on the engine may use besides the public API. No entry point exports it. */
export { describeChanges, describeRule, sharingWarnings, subjectOf, type DescribedChange } from '../rules/describe.js';
export { formatRules } from '../rules/format.js';
export { readRuleFiles } from '../rules/read-files.js';
export { heldSwitches, setSharedSwitch, switchNote, withSwitch } from '../rules/switching.js';
export { RULE_KINDS } from '../rules/types.js';
export { CALL_OPTIONS, requireKnownOptions } from './call-options.js';
export { tellOfGiveUp } from './run-gate.js';
export type { Decision } from './chain.js';
export { ClusterLink } from './cluster-link.js';
export type { Engine } from './engine.js';
export { enter, enterCall } from './enter.js';
export type { LiveCall } from './live-call.js';
export { NO_RULES } from './rule-layers.js';
export { engineOf } from './sentinel.js';
export { ruleHits } from './snapshot.js';
export { checkStrategies } from '../resilience/options.js';
export { backoffMs, checkBackoff } from '../resilience/backoff.js';
export { startWork } from './work.js';
