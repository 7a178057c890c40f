/** Turns the dashboard's and sentinel-golang's forms of a rule into Sentinel's. */
import { code, fold, ignored, integer, number, required, Shape } from './field-types.js';
import { entriesOf, shown, type Entries } from './json-text.js';
import { readFields, type Values } from './read-fields.js';
import type { RuleFindings } from './report.js';
import { SHAPES } from './shapes.js';
import { Behavior, BreakerGrade, type RuleKind } from './types.js';

function isGiven(value: unknown): boolean {
  return value !== null && value !== undefined;
}

/** The dashboard stores some kinds as `{ id, app, rule: { ... } }`, at times with copies of the rule's fields outside. */
export function unwrapEntity(entries: Entries, findings: RuleFindings): Entries {
  const wrapper = entries.find(([key, value]) => key.length === 4 && fold(key) === 'rule' && entriesOf(value));
  if (!wrapper) return entries;
  const inner = entriesOf(wrapper[1])!.filter(([, value]) => isGiven(value));
  const innerValues = new Map(inner.map(([key, value]) => [fold(key), value]));
  const outer = entries.filter((entry) => {
    const [key, value] = entry;
    if (entry === wrapper || !isGiven(value)) return false;
    const name = fold(key);
    if (name === 'rule') findings.problem('rule', 'is given twice; keep one');
    // Copies that disagree both stay, and are refused as a field given twice.
    return !innerValues.has(name) || (name !== 'id' && shown(innerValues.get(name)) !== shown(value));
  });
  return [...inner, ...outer];
}

interface Dialect {
  readonly shape: Shape;
  /** Sentinel's fields, each as its name, its value, and the golang field that it came from. */
  translate(values: Values): [name: string, value: unknown, from: string][];
}

const threshold = required(number('The threshold.', { min: 0 }));
const count = integer('Zero means unset.', { min: 0 });

const GO_FLOW: Dialect = {
  shape: new Shape({
    threshold,
    tokenCalculateStrategy: code('How the rate is found.', [['direct'], ['warmUp']]),
    controlBehavior: code('How it is enforced.', [['reject'], ['throttling', 'pacing']]),
    relationStrategy: code('What is counted.', [['currentResource'], ['associatedResource']]),
    statIntervalInMs: count,
    maxQueueingTimeMs: count,
    ...ignored('lowMemUsageThreshold', 'highMemUsageThreshold', 'memLowWaterMarkBytes', 'memHighWaterMarkBytes'),
  }),
  translate(values) {
    const isPaced = values['controlBehavior'] === 1;
    const behavior = (isPaced ? Behavior.pacing : 0) + (values['tokenCalculateStrategy'] === 1 ? Behavior.warmUp : 0);
    const interval = values['statIntervalInMs'];
    // In golang, pacing with no queueing time refuses rather than waits. The shortest queue is the nearest we have.
    const queueingTime = values['maxQueueingTimeMs'] || (isPaced ? 1 : undefined);
    return [
      ['count', values['threshold'], 'threshold'],
      ['controlBehavior', behavior, 'controlBehavior'],
      ['strategy', values['relationStrategy'], 'relationStrategy'],
      ['windowMs', interval === 1000 ? undefined : interval || undefined, 'statIntervalInMs'],
      ['maxQueueingTimeMs', queueingTime, 'maxQueueingTimeMs'],
    ];
  },
};

const GO_BREAKER: Dialect = {
  shape: new Shape({
    threshold,
    strategy: SHAPES.degrade.fields['grade']!,
    retryTimeoutMs: required(number('How long it stays open.', { above: 0 })),
    maxAllowedRtMs: number('The longest acceptable call.', { min: 0 }),
    minRequestAmount: count,
    probeNum: count,
    statSlidingWindowBucketCount: count,
  }),
  translate(values) {
    const grade = values['strategy'] ?? BreakerGrade.slowRatio;
    const isSlow = grade === BreakerGrade.slowRatio;
    const countFrom = isSlow ? 'maxAllowedRtMs' : 'threshold';
    return [
      ['grade', grade, 'strategy'],
      ['count', values[countFrom], countFrom],
      ['slowRatioThreshold', isSlow ? values['threshold'] : undefined, 'threshold'],
      ['timeWindow', (values['retryTimeoutMs'] as number) / 1000, 'retryTimeoutMs'],
      ['minRequestAmount', values['minRequestAmount'] === 0 ? 1 : values['minRequestAmount'], 'minRequestAmount'],
      ['probeCount', values['probeNum'] || undefined, 'probeNum'],
      ['sampleCount', values['statSlidingWindowBucketCount'] || undefined, 'statSlidingWindowBucketCount'],
    ];
  },
};

const GO_DIALECTS: Partial<Record<RuleKind, Dialect>> = { flow: GO_FLOW, degrade: GO_BREAKER };

/** A rule with `threshold` is sentinel-golang's. Returns undefined after any problem. */
export function fromGolang(kind: RuleKind, entries: Entries, findings: RuleFindings): Entries | undefined {
  const dialect = GO_DIALECTS[kind];
  if (!dialect || !entries.some(([key, value]) => key.length === 9 && fold(key) === 'threshold' && isGiven(value))) {
    return entries;
  }
  const values = readFields(
    entries.filter(([key]) => dialect.shape.nameOf(key)),
    dialect.shape,
    findings,
  );
  if (!values) return undefined;
  const common = entries.filter(([key, value]) => !dialect.shape.nameOf(key) && isGiven(value));
  const commonNames = new Set(common.map(([key]) => SHAPES[kind].nameOf(key)));
  const translated = dialect.translate(values);
  const given = translated.filter(([, value]) => value !== undefined);
  for (const [name, , from] of given.filter(([name]) => commonNames.has(name))) {
    findings.problem(name, `cannot stand beside sentinel-golang's ${from}; keep one`);
  }
  if (findings.problems.length > 0) return undefined;
  findings.writtenAs = new Map(
    translated.filter(([name]) => !commonNames.has(name)).map(([name, , from]) => [name, from]),
  );
  return [...common, ...given.map(([name, value]) => [name, value] as const)];
}
