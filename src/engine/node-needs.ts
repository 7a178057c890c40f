import { boundedKey } from '../core/text.js';
import { Behavior, Strategy, type DegradeRule, type FlowRule } from '../rules/types.js';
import { NO_NAMES, NO_NEEDS, type NodeNeeds } from '../stats/resource.js';

/** Which of a resource's nodes its rules name, and for how long they read the others. */
export function nodeNeeds(flow: readonly FlowRule[], degrade: readonly DegradeRule[]): NodeNeeds {
  if (flow.length === 0 && degrade.length === 0) return NO_NEEDS;
  const forOrigins = flow.filter(({ limitApp }) => limitApp !== 'default' && limitApp !== 'other');
  const entrances = flow.filter(({ strategy }) => strategy === Strategy.chain).map(({ refResource }) => refResource!);
  const breakerSpans = degrade.map(({ timeWindow, statIntervalMs }) => Math.max(timeWindow * 1000, statIntervalMs));
  return {
    origins: keysOf(forOrigins.map(({ limitApp }) => limitApp)),
    limitedOrigins: keysOf(forOrigins.filter(({ dryRun }) => !dryRun).map(({ limitApp }) => limitApp)),
    entrances: keysOf(entrances),
    resourceMs: longest([...flow.map(memoryMs), ...breakerSpans]),
    otherOriginsMs: longest(flow.filter(({ limitApp }) => limitApp === 'other').map(memoryMs)),
  };
}

function keysOf(names: readonly string[]): ReadonlySet<string> {
  return names.length > 0 ? new Set(names.map(boundedKey)) : NO_NAMES;
}

/** How far back a flow rule looks. */
function memoryMs({ windowMs, controlBehavior, count }: FlowRule): number {
  return windowMs ?? (controlBehavior >= Behavior.pacing && count > 0 ? Math.max(1000, 1000 / count) : 1000);
}

function longest(spans: readonly number[]): number {
  return spans.reduce((a, b) => Math.max(a, b), 0);
}
