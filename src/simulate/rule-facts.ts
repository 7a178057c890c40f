/** What the simulator needs to know about a rule set, and what it must change in one. */
import type { RuleSet } from '../index.js';

type Rules = Partial<RuleSet>;

const CONCURRENCY = 0;
const SLOW_RATIO = 0;

/** The resources that limits and breakers name exactly. */
export function namedResources({ flow = [], degrade = [], authority = [], paramFlow = [] }: Rules): Set<string> {
  return new Set(
    [...flow, ...degrade, ...authority, ...paramFlow].flatMap(({ resource, regex }) => (regex ? [] : (resource ?? []))),
  );
}

export function hasDryRun(rules: Rules): boolean {
  return Object.values(rules).some((list) => list.some((rule) => 'dryRun' in rule));
}

export function needsDurations({ flow = [], degrade = [], system = [], paramFlow = [] }: Rules): boolean {
  return (
    [...flow, ...paramFlow].some(({ grade }) => grade === CONCURRENCY) ||
    degrade.some(({ grade }) => grade === SLOW_RATIO) ||
    system.some(({ maxThread, avgRt }) => maxThread >= 0 || avgRt >= 0)
  );
}

export function needsOrigins({ flow = [], authority = [] }: Rules): boolean {
  return authority.length > 0 || flow.some(({ limitApp }) => limitApp !== 'default');
}

/**
 * The rules as one process replays them. Without Redis a cluster rule acts as in an outage, where the share of the only
 * process is the whole `count`. What reads this machine, or injects faults, is switched off.
 */
export function forReplay({ flow = [], degrade, system = [], authority, paramFlow = [] }: Rules): Rules {
  const asWholeFleet = <R extends RuleSet['flow' | 'paramFlow'][number]>(rule: R): R =>
    rule.clusterMode ? { ...rule, clusterConfig: { ...rule.clusterConfig, onFailure: 'share' } } : rule;
  return {
    flow: flow.map(asWholeFleet),
    degrade,
    system: system.map((rule) => ({ ...rule, maxEventLoopDelayMs: -1 })),
    authority,
    paramFlow: paramFlow.map(asWholeFleet),
  };
}

/** Where a replay of these rules differs from production. */
export function caveats({ flow = [], system = [], paramFlow = [], faults = [] }: Rules): string[] {
  const readsHost = system.some(
    (rule) => Math.max(rule.highestSystemLoad, rule.highestCpuUsage, rule.maxEventLoopDelayMs) >= 0,
  );
  return [
    [...flow, ...paramFlow].some(({ clusterMode }) => clusterMode) &&
      'Cluster rules take this traffic as that of the whole fleet.',
    readsHost && 'Limits on load, CPU and event-loop delay are not simulated.',
    faults.length > 0 && 'Faults are not simulated.',
  ].filter((caveat) => caveat !== false);
}
