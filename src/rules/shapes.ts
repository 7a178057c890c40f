/** Every field of every rule kind. rules/schema.json is generated from this. */
import {
  boolean,
  code,
  ignored,
  integer,
  listOf,
  longId,
  number,
  numbers,
  object,
  required,
  scalar,
  Shape,
  text,
  time,
  withDefault,
  word,
  type RefusedField,
} from './field-types.js';
import type { RuleKind } from './types.js';

const MAX_JAVA_INT = 2 ** 31 - 1;
const MAX_WINDOW_MS = 31 * 24 * 3_600_000;
const MAX_BUCKETS = 1_000;

const NOTES = ignored('$schema', '$comment', 'comment', 'description');
const BOOKKEEPING = { ...NOTES, ...ignored('app', 'ip', 'port', 'gmtCreate', 'gmtModified') };

const id = scalar('A label for people and metrics. Rules that differ only in id are the same rule.', [
  'string',
  'number',
]);
const resource = text('The name of the resource, or with regex a pattern for the whole name.');
const regex = withDefault(false, boolean('Reads resource as an RE2 pattern. Each matching resource is counted apart.'));
const dryRun = boolean('Counts and reports what the rule would block; blocks and delays nothing.');
const clusterMode = withDefault(false, boolean('Shares the limit among all processes, through Redis.'));
const grade = withDefault(
  1,
  code('What is limited: calls at once, or calls over time.', [
    ['concurrency', 'THREAD', 'FLOW_GRADE_THREAD'],
    ['qps', 'QPS', 'FLOW_GRADE_QPS'],
  ]),
);
const BEHAVIORS = [
  ['reject', 'REJECT', 'DEFAULT', 'CONTROL_BEHAVIOR_DEFAULT'],
  ['warmUp', 'WARM_UP', 'CONTROL_BEHAVIOR_WARM_UP'],
  ['pacing', 'RATE_LIMITER', 'THROTTLING', 'CONTROL_BEHAVIOR_RATE_LIMITER'],
  ['warmUpPacing', 'WARM_UP_RATE_LIMITER', 'CONTROL_BEHAVIOR_WARM_UP_RATE_LIMITER'],
];

function refused(hint: string, names: readonly string[], ...harmless: string[]): Record<string, RefusedField> {
  return Object.fromEntries(names.map((name) => [name, { hint, harmless }]));
}

const SWITCHED_OFF = {
  ...refused('remove the rule to switch it off', ['enabled', 'enable'], 'true'),
  ...refused('remove the rule to switch it off', ['disabled'], 'false'),
};
const LASTING = { ...SWITCHED_OFF, ...refused('only faults expire', ['expiresAt']) };
const PER_PROCESS = refused('rules of this kind decide in each process', ['clusterMode'], 'false');
const FLOW_ONLY = refused('only flow rules have it', ['group', 'windowMs', 'maxQueueSize', 'adaptive']);
const NO_TRIAL = refused('only limits and breakers have it', ['dryRun'], 'false');
const NEEDS_THRESHOLD = 'it belongs to a sentinel-golang rule, which has threshold in place of count';

export const CLUSTER_CONFIG = new Shape({
  flowId: longId("Marks a rule written for Sentinel, which takes Sentinel's defaults and falls back as Sentinel does."),
  thresholdType: code(
    'Whether count is for each live process or for the fleet. Default: global; with flowId, perProcess.',
    [
      ['perProcess', 'AVG_LOCAL', 'FLOW_THRESHOLD_AVG_LOCAL'],
      ['global', 'GLOBAL', 'FLOW_THRESHOLD_GLOBAL'],
    ],
  ),
  fallbackToLocalWhenFail: boolean("Sentinel's form of onFailure: true checks locally, false admits."),
  sampleCount: integer(
    'Kept for Sentinel, and without effect: the shared window slides in far finer steps. It must divide windowIntervalMs.',
    { min: 1, max: MAX_BUCKETS },
  ),
  windowIntervalMs: integer('The length of the shared window. count stays a rate per second.', {
    min: 1,
    max: MAX_WINDOW_MS,
  }),
  onFailure: word("While Redis is away: enforce this process's share (the default), admit all, or block all.", [
    'share',
    'allow',
    'block',
  ]),
  strict: boolean('Never over the limit in any sliding window, for a little throughput.'),
  strategy: integer("Sentinel's. Must be 0 for QPS rules."),
  resourceTimeout: number("Sentinel's. Must be above 0 for concurrency rules, and has no effect."),
  clientOfflineTime: number("Sentinel's. Must be above 0 for concurrency rules, and has no effect."),
  resourceTimeoutStrategy: integer("Sentinel's. It has no effect."),
  acquireRefuseStrategy: integer("Sentinel's. It has no effect."),
  ...NOTES,
});
const clusterConfig = object('How the limit is shared. Ignored without clusterMode.', CLUSTER_CONFIG);

export const PARAM_ITEM = new Shape({
  object: required(scalar('The value.', ['string', 'number', 'boolean'])),
  classType: text('How the value is read: int, long, double, boolean and so on. Default: as a string.'),
  count: required(number('The threshold of this value.', { min: 0 })),
  ...NOTES,
});

const flow = new Shape(
  {
    id,
    resource,
    group: text('In place of resource: one limit over all calls made with this group.'),
    regex,
    count: required(number('The limit: calls a second, calls per windowMs, or calls at once.', { min: 0 })),
    grade,
    limitApp: withDefault(
      'default',
      text('Whose calls: default (all), other (each origin that no rule names), or one origin.'),
    ),
    strategy: withDefault(
      0,
      code('What is counted: this resource, refResource, or calls under the entrance refResource.', [
        ['direct', 'DIRECT', 'STRATEGY_DIRECT'],
        ['relate', 'RELATE', 'STRATEGY_RELATE'],
        ['chain', 'CHAIN', 'STRATEGY_CHAIN'],
      ]),
    ),
    refResource: text('The related resource, or the entrance.'),
    controlBehavior: withDefault(0, code('How a QPS limit is enforced.', BEHAVIORS)),
    warmUpPeriodSec: withDefault(10, number('Seconds from cold (a third of count) to warm.', { max: MAX_JAVA_INT })),
    maxQueueingTimeMs: withDefault(500, number('The longest wait, for pacing or in the queue.', { max: MAX_JAVA_INT })),
    windowMs: integer('Makes count a limit for any sliding window of this length.', { min: 1, max: MAX_WINDOW_MS }),
    maxQueueSize: integer('Lets this many calls queue for a concurrency limit.', { min: 0, max: 1_000_000 }),
    adaptive: object(
      'Lets a concurrency limit follow latency between min and count.',
      new Shape({ min: withDefault(1, number('The lowest limit.', { min: 1 })) }),
    ),
    clusterMode,
    clusterConfig,
    dryRun,
    ...BOOKKEEPING,
    ...ignored('controller', 'rater'),
  },
  {
    ...LASTING,
    ...refused('gateway rules are not supported; for a longer window use windowMs', ['intervalSec']),
    ...refused('use a paramFlow rule', ['paramIdx', 'paramItem']),
    ...refused('only paramFlow rules have a burstCount', ['burst', 'burstCount'], '0'),
    ...refused('for a longer window use windowMs', ['durationInSec'], '1'),
    ...refused('for a longer window use windowMs', ['statIntervalMs', 'intervalMs'], '1000'),
    ...refused('it belongs to a breaker; for a longer window use windowMs', ['timeWindow'], '0'),
    ...refused('only breakers have it', ['force']),
    ...refused('use grade', ['metricType']),
    ...refused(NEEDS_THRESHOLD, ['tokenCalculateStrategy', 'relationStrategy'], '0'),
    ...refused(NEEDS_THRESHOLD, ['statIntervalInMs'], '0', '1000'),
    ...refused('the cold factor is always 3', ['warmUpColdFactor'], '0', '3'),
  },
);

const degrade = new Shape(
  {
    id,
    resource: required(resource),
    regex,
    grade: withDefault(
      0,
      code('What opens the breaker.', [
        ['slowRatio', 'RT', 'SLOW_REQUEST_RATIO', 'SLOW_CALL_RATIO', 'DEGRADE_GRADE_RT'],
        ['errorRatio', 'ERROR_RATIO', 'EXCEPTION_RATIO', 'DEGRADE_GRADE_EXCEPTION_RATIO'],
        ['errorCount', 'ERROR_COUNT', 'EXCEPTION_COUNT', 'DEGRADE_GRADE_EXCEPTION_COUNT'],
      ]),
    ),
    count: number('By grade: the longest acceptable call in ms, a ratio, or a number of errors.', { min: 0 }),
    timeWindow: number('Seconds to stay open.', { above: 0, max: MAX_JAVA_INT }),
    minRequestAmount: withDefault(5, integer('Calls that must finish in a period before it can open.', { min: 1 })),
    statIntervalMs: withDefault(1000, integer('The length of the counting period.', { min: 1, max: MAX_WINDOW_MS })),
    slowRatioThreshold: withDefault(1, number('For slowRatio: the share of slow calls, 0 to 1, above which it opens.')),
    sampleCount: integer('Splits statIntervalMs into this many sliding buckets. Default 1.', {
      min: 1,
      max: MAX_BUCKETS,
    }),
    probeCount: integer('Probes that must all succeed. Default 1.', { min: 1, max: 10_000 }),
    probeTimeoutMs: number('When an unfinished probe is replaced. Default timeWindow.', {
      above: 0,
      max: MAX_WINDOW_MS,
    }),
    recovery: object(
      'After good probes, admits a growing share of the calls.',
      new Shape({
        steps: required(numbers('The shares to admit, in turn.', { above: 0, max: 1 }, 100)),
        stepMs: required(number('The length of each step.', { above: 0, max: MAX_WINDOW_MS })),
      }),
    ),
    force: word('Holds the breaker open or closed.', ['open', 'closed']),
    dryRun,
    ...BOOKKEEPING,
    ...ignored('limitApp', 'strategy', 'controlBehavior', 'clusterConfig', 'passCount', 'cut', 'rtSlowRequestAmount'),
  },
  {
    ...LASTING,
    ...PER_PROCESS,
    ...FLOW_ONLY,
    ...refused(NEEDS_THRESHOLD, ['retryTimeoutMs', 'maxAllowedRtMs', 'probeNum'], '0'),
  },
);

const system = new Shape(
  {
    id,
    qps: withDefault(-1, number('Inbound calls a second. Negative means unset, here and below.')),
    maxThread: withDefault(-1, number('Inbound calls at once, not counting the new one.')),
    avgRt: withDefault(-1, number('The average time of inbound calls, in ms.')),
    highestSystemLoad: withDefault(-1, number('The one-minute load average above which calls past capacity are shed.')),
    highestCpuUsage: withDefault(-1, number('CPU use, 0 to 1.', { max: 1 })),
    maxEventLoopDelayMs: withDefault(-1, number('Sheds inbound calls that have queued this long for the event loop.')),
    dryRun,
    ...BOOKKEEPING,
    ...ignored('resource', 'regex', 'limitApp', 'clusterConfig'),
  },
  {
    ...LASTING,
    ...PER_PROCESS,
    ...FLOW_ONLY,
    ...refused('set qps, maxThread or another threshold by its name', [
      'count',
      'threshold',
      'metricType',
      'triggerCount',
    ]),
  },
);

const authority = new Shape(
  {
    id,
    resource: required(resource),
    regex,
    limitApp: required(text('Origins, separated by commas.', 1_000_000)),
    strategy: withDefault(
      0,
      code('Whether the listed origins are the only ones admitted, or are refused.', [
        ['allow', 'WHITE', 'WHITE_LIST', 'ALLOW_LIST', 'AUTHORITY_WHITE'],
        ['deny', 'BLACK', 'BLACK_LIST', 'DENY_LIST', 'AUTHORITY_BLACK'],
      ]),
    ),
    dryRun,
    ...BOOKKEEPING,
    ...ignored('clusterConfig'),
  },
  { ...LASTING, ...PER_PROCESS, ...FLOW_ONLY },
);

const paramFlow = new Shape(
  {
    id,
    resource: required(resource),
    regex,
    paramIdx: required(
      integer('The index into args; negative counts from the end.', { min: -MAX_JAVA_INT, max: MAX_JAVA_INT }),
    ),
    count: required(number('The limit for each value: calls per durationInSec, or calls at once.', { min: 0 })),
    grade,
    durationInSec: withDefault(1, integer('The period that count covers.', { min: 1, max: MAX_JAVA_INT })),
    burstCount: withDefault(0, integer('Extra capacity of the token bucket.', { min: 0 })),
    controlBehavior: withDefault(0, code('reject (a token bucket) or pacing.', BEHAVIORS)),
    maxQueueingTimeMs: withDefault(0, number('The longest wait, for pacing.', { min: 0, max: MAX_JAVA_INT })),
    paramFlowItemList: listOf('Values with thresholds of their own.', PARAM_ITEM),
    clusterMode,
    clusterConfig,
    dryRun,
    ...BOOKKEEPING,
    ...ignored('limitApp', 'strategy', 'hotItems', 'parsedHotItems'),
  },
  {
    ...LASTING,
    ...FLOW_ONLY,
    ...refused('use durationInSec', ['intervalSec', 'windowMs']),
    ...refused('use burstCount', ['burst'], '0'),
    ...refused("sentinel-golang's hotspot rules are not read; use count, grade, paramIdx and paramFlowItemList", [
      'threshold',
      'metricType',
      'paramIndex',
      'paramKey',
      'specificItems',
    ]),
  },
);

const switches = new Shape(
  { id, name: required(text('The name that isOn reads.')), on: required(boolean('Whether it is on.')), ...BOOKKEEPING },
  { ...LASTING, ...NO_TRIAL },
);

const faults = new Shape(
  {
    id,
    resource: required(resource),
    regex,
    errorRatio: withDefault(0, number('The share of calls that fail.', { min: 0, max: 1 })),
    delayMs: withDefault(0, number('The delay added to each call.', { min: 0, max: MAX_JAVA_INT })),
    expiresAt: required(time('When the drill ends: Unix ms, or an ISO time with its zone.')),
    ...BOOKKEEPING,
  },
  {
    ...SWITCHED_OFF,
    ...NO_TRIAL,
    ...PER_PROCESS,
    ...FLOW_ONLY,
    ...refused('a fault reaches every caller', ['limitApp'], 'default'),
  },
);

export const SHAPES: Readonly<Record<RuleKind, Shape>> = {
  flow,
  degrade,
  system,
  authority,
  paramFlow,
  switches,
  faults,
};
