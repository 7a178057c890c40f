import type { Findings } from '../report.js';
import { Behavior, Grade, Strategy, type FlowRule } from '../types.js';
import { finishClusterConfig } from './cluster-config.js';
import type { Draft } from './draft.js';

function checkTarget(rule: Draft<FlowRule>, findings: Findings): void {
  if (rule.strategy === Strategy.direct) rule.refResource = undefined;
  else if (rule.refResource === undefined) findings.problem('refResource', 'is required with strategy relate or chain');
  if (rule.strategy === Strategy.relate && rule.clusterMode) {
    findings.problem('clusterMode', 'cannot go with strategy relate, which reads the counts of this process');
  }
  if (rule.group === undefined) {
    if (rule.resource === undefined)
      findings.problem('resource', 'is required and must not be blank (or give a group)');
    return;
  }
  if (rule.resource !== undefined) findings.problem('group', 'cannot go with resource; keep one');
  if (rule.regex) findings.problem('group', 'cannot go with regex');
  if (rule.strategy === Strategy.relate) findings.problem('group', 'cannot go with strategy relate');
}

/** Either way the rule would seem to be in force, and meet no call. */
function checkOrigin({ limitApp }: Draft<FlowRule>, findings: Findings): void {
  if (limitApp.includes(',')) {
    findings.warn('originList', 'limitApp', 'is read as one origin, commas included; write a flow rule for each');
  } else if (limitApp !== limitApp.trim()) {
    findings.warn('paddedName', 'limitApp', 'begins or ends with white space, which is part of the name');
  }
}

function checkRate(rule: Draft<FlowRule>, findings: Findings): void {
  const warmsUp = rule.controlBehavior === Behavior.warmUp || rule.controlBehavior === Behavior.warmUpPacing;
  if (warmsUp && rule.warmUpPeriodSec <= 0) {
    findings.problem('warmUpPeriodSec', `must be > 0 for warm-up, not ${rule.warmUpPeriodSec}`);
  }
  if (rule.controlBehavior >= Behavior.pacing && rule.maxQueueingTimeMs <= 0) {
    findings.problem('maxQueueingTimeMs', `must be > 0 for pacing, not ${rule.maxQueueingTimeMs}`);
  }
  if (rule.windowMs === undefined) return;
  if (warmsUp) findings.problem('windowMs', 'cannot go with warm-up, which works second by second');
  if (rule.strategy === Strategy.relate) findings.problem('windowMs', 'cannot go with strategy relate');
  if ((rule.clusterConfig?.windowIntervalMs ?? 1000) !== 1000) {
    findings.problem('windowMs', 'cannot go with clusterConfig.windowIntervalMs; keep one');
  }
}

function checkConcurrency(rule: Draft<FlowRule>, findings: Findings): void {
  if (rule.windowMs !== undefined) findings.problem('windowMs', 'needs grade qps');
  if (rule.maxQueueSize !== undefined && rule.maxQueueingTimeMs <= 0) {
    findings.problem('maxQueueingTimeMs', `must be > 0 for a queue, not ${rule.maxQueueingTimeMs}`);
  }
  if (rule.adaptive && rule.adaptive.min > rule.count) {
    findings.problem('adaptive.min', `must be from 1 to count (${rule.count}), not ${rule.adaptive.min}`);
  }
}

export function finishFlow(rule: Draft<FlowRule>, findings: Findings): void {
  rule.maxQueueSize ||= undefined;
  finishClusterConfig('flow', rule, findings);
  checkTarget(rule, findings);
  checkOrigin(rule, findings);
  if (rule.grade === Grade.qps) checkRate(rule, findings);
  else checkConcurrency(rule, findings);
  for (const name of ['maxQueueSize', 'adaptive'] as const) {
    if (rule[name] === undefined) continue;
    if (rule.grade === Grade.qps) findings.problem(name, 'needs grade concurrency');
    if (rule.strategy === Strategy.relate) findings.problem(name, 'cannot go with strategy relate');
    if (rule.clusterMode) findings.problem(name, 'cannot go with clusterMode');
  }
}
