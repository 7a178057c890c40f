export type { Block, BlockDetails, BlockKind } from './core/block.js';
export type { Clock } from './core/clock.js';
export type { Coordinator } from './core/coordinator.js';
export type { CallOptions, Entry, Outcome, Priority } from './core/entry.js';
export { BlockedError, RuleError, TimeoutError, type RuleProblem } from './core/errors.js';
export type { BreakerState, SentinelEvents } from './core/events.js';
export type { Host } from './core/host.js';
export type { RuleSink, RuleSource } from './core/rule-source.js';
export type { CallView, Slot, SlotResult, SlotVerdict } from './core/slot.js';
export type {
  BreakerStatus,
  Counts,
  Latency,
  NamedStats,
  ResourceSnapshot,
  ResourceStats,
  RuleHits,
  Snapshot,
  Stats,
} from './core/snapshot.js';
export type { Warning } from './core/warning.js';
export type { DrainOptions, DrainReport } from './engine/drain.js';
export { drainOnSignal, type DrainOnSignalOptions } from './engine/drain-on-signal.js';
export { guarded, type GuardDecorator } from './engine/guarded.js';
export type { SentinelOptions } from './engine/options.js';
export { Readiness, type ReadinessCheck, type ReadinessOptions } from './engine/readiness.js';
export { Sentinel } from './engine/sentinel.js';
export type { Backoff, BackoffOptions } from './resilience/backoff.js';
export type { BudgetOptions } from './resilience/budget.js';
export type { HedgeOptions, RetryOptions, RunOptions, Work, WorkContext } from './resilience/options.js';
export { isTransient } from './resilience/transient.js';
export { fileSource } from './rules/file-source.js';
export { parseRules, type ParsedRules } from './rules/parse.js';
export type {
  AuthorityRule,
  ClusterConfig,
  DegradeRule,
  FaultRule,
  FlowRule,
  ParamFlowItem,
  ParamFlowRule,
  ParseOptions,
  Rule,
  RuleInput,
  RuleKind,
  RuleSet,
  SwitchRule,
  SystemRule,
} from './rules/types.js';
