import { readNested, withDefaults } from '../read-fields.js';
import { within, type Findings } from '../report.js';
import { CLUSTER_CONFIG } from '../shapes.js';
import { Grade, type ClusterConfig, type FlowRule, type ParamFlowRule } from '../types.js';
import type { Draft } from './draft.js';

/** Sentinel checks these on a flow rule and we never use them. */
interface WrittenConfig extends Partial<ClusterConfig> {
  readonly strategy?: number;
  readonly resourceTimeout?: number;
  readonly clientOfflineTime?: number;
  readonly resourceTimeoutStrategy?: number;
  readonly acquireRefuseStrategy?: number;
}

function checkUnusedFields(config: WrittenConfig, grade: FlowRule['grade'], findings: Findings): void {
  if (grade === Grade.qps) {
    if (config.strategy) findings.problem('strategy', `must be 0, not ${config.strategy}`);
    return;
  }
  for (const name of ['resourceTimeout', 'clientOfflineTime'] as const) {
    if ((config[name] ?? 1) <= 0) findings.problem(name, `must be > 0, not ${config[name]}`);
  }
  for (const name of ['resourceTimeoutStrategy', 'acquireRefuseStrategy'] as const) {
    if ((config[name] ?? 0) < 0) findings.problem(name, `must be >= 0, not ${config[name]}`);
  }
}

/** Gives a cluster rule its whole `clusterConfig`, and takes it from any other: the dashboard stores one regardless. */
export function finishClusterConfig(
  kind: 'flow' | 'paramFlow',
  rule: Draft<FlowRule | ParamFlowRule>,
  findings: Findings,
): void {
  const given: unknown = rule.clusterConfig ?? {};
  rule.clusterConfig = undefined;
  const written: WrittenConfig | undefined = rule.clusterMode
    ? readNested(given, CLUSTER_CONFIG, 'clusterConfig', findings)
    : undefined;
  if (!written) return;

  const {
    flowId,
    thresholdType,
    fallbackToLocalWhenFail,
    sampleCount = 10,
    windowIntervalMs = 1000,
    onFailure,
    strict = false,
  } = written;
  const inner = within(findings, 'clusterConfig');
  if (kind === 'flow') checkUnusedFields(written, rule.grade, inner);
  if (windowIntervalMs % sampleCount !== 0) {
    inner.problem('sampleCount', `must divide windowIntervalMs (${windowIntervalMs}), and ${sampleCount} does not`);
  }
  if (flowId !== undefined && rule.regex)
    inner.problem('flowId', 'names one counter, so it cannot go with regex; leave it out');

  const config: ClusterConfig =
    flowId === undefined
      ? {
          thresholdType: thresholdType ?? 1,
          sampleCount: written.sampleCount,
          windowIntervalMs: written.windowIntervalMs,
          onFailure: onFailure ?? (fallbackToLocalWhenFail === false ? 'allow' : 'share'),
          strict,
        }
      : {
          flowId,
          thresholdType: thresholdType ?? 0,
          fallbackToLocalWhenFail: fallbackToLocalWhenFail ?? kind === 'flow',
          sampleCount,
          windowIntervalMs,
          onFailure,
          strict,
        };
  rule.clusterConfig = Object.freeze(withDefaults({ ...config }, CLUSTER_CONFIG)) as unknown as ClusterConfig;
}
