/** Rules as `parseRules` and `getRules` give them: Sentinel's field names and numeric codes, defaults filled in. */

/** Fields that every rule kind accepts. */
interface LabelledRule {
  /** A label for people and metrics. Two rules that differ only in `id` are the same rule. */
  readonly id?: string | number;
}

interface ResourceRule extends LabelledRule {
  /** The resource's name, or with `regex` a pattern for the whole name. */
  readonly resource: string;
  readonly regex: boolean;
}

interface TrialRule {
  /** Counts and reports what the rule would block; blocks and delays nothing. */
  readonly dryRun?: boolean;
}

/** How a `clusterMode` rule is shared. */
export interface ClusterConfig {
  /** Marks a rule written for Sentinel, which takes its defaults and falls back as it does. Text past 2^53. */
  readonly flowId?: number | string;
  /** 0: `count` for each live process. 1: `count` for the whole fleet. */
  readonly thresholdType: 0 | 1;
  /** With `flowId` and no `onFailure`: while Redis is away, true checks `count` locally and false admits. */
  readonly fallbackToLocalWhenFail?: boolean;
  /** Checked as in Sentinel. The window always slides in fine steps, whatever this says. */
  readonly sampleCount?: number;
  /** The shared window's length. `count` stays a rate per second. */
  readonly windowIntervalMs?: number;
  /** What happens while Redis is away. Absent only with `flowId`. */
  readonly onFailure?: 'share' | 'allow' | 'block';
  /** Never over the limit in any sliding window, for a little throughput. */
  readonly strict: boolean;
}

interface SharedRule {
  readonly clusterMode: boolean;
  /** Present exactly when `clusterMode` is true. */
  readonly clusterConfig?: ClusterConfig;
}

/** A limit on the rate or concurrency of a resource or group. It has either `resource` or `group`. */
export interface FlowRule extends LabelledRule, TrialRule, SharedRule {
  readonly resource?: string;
  /** One limit over all calls made with this `group`. */
  readonly group?: string;
  readonly regex: boolean;
  readonly count: number;
  /** 0 concurrency, 1 QPS. */
  readonly grade: 0 | 1;
  /** `default` (every caller), `other` (each origin that no flow rule of the resource names) or one origin. */
  readonly limitApp: string;
  /** 0 direct, 1 related resource, 2 call chain. */
  readonly strategy: 0 | 1 | 2;
  /** The related resource, or the entrance. Present when `strategy` is 1 or 2. */
  readonly refResource?: string;
  /** 0 reject, 1 warm-up, 2 pacing, 3 warm-up with pacing. */
  readonly controlBehavior: 0 | 1 | 2 | 3;
  readonly warmUpPeriodSec: number;
  readonly maxQueueingTimeMs: number;
  /** Makes `count` a limit for any sliding window of this length. */
  readonly windowMs?: number;
  /** Lets this many calls queue for a concurrency limit, first in first out. */
  readonly maxQueueSize?: number;
  /** Lets a concurrency limit follow latency between `min` and `count`. */
  readonly adaptive?: { readonly min: number };
}

/** A circuit breaker. */
export interface DegradeRule extends ResourceRule, TrialRule {
  /** 0 slow-call ratio, 1 error ratio, 2 error count. */
  readonly grade: 0 | 1 | 2;
  /** By grade: the longest acceptable call in ms, a ratio, or a number of errors. */
  readonly count: number;
  /** Seconds to stay open. */
  readonly timeWindow: number;
  readonly minRequestAmount: number;
  readonly statIntervalMs: number;
  readonly slowRatioThreshold: number;
  /** Splits `statIntervalMs` into this many sliding buckets. Default 1. */
  readonly sampleCount?: number;
  /** Probes that must all succeed. Default 1. */
  readonly probeCount?: number;
  /** When an unfinished probe is replaced. Default `timeWindow`. */
  readonly probeTimeoutMs?: number;
  /** After good probes, admit each of these shares of the calls for `stepMs`. */
  readonly recovery?: { readonly steps: readonly number[]; readonly stepMs: number };
  /** An operator's override. */
  readonly force?: 'open' | 'closed';
}

/** Limits on all inbound calls of the process. -1 means unset. */
export interface SystemRule extends LabelledRule, TrialRule {
  readonly qps: number;
  readonly maxThread: number;
  readonly avgRt: number;
  readonly highestSystemLoad: number;
  /** 0 to 1. */
  readonly highestCpuUsage: number;
  /** Sheds inbound calls that have queued this long for the event loop. */
  readonly maxEventLoopDelayMs: number;
}

/** An allow list or deny list of origins. */
export interface AuthorityRule extends ResourceRule, TrialRule {
  /** Origins, separated by commas. */
  readonly limitApp: string;
  /** 0 allow list, 1 deny list. */
  readonly strategy: 0 | 1;
}

/** One parameter value with a threshold of its own. */
export interface ParamFlowItem {
  readonly object: string;
  /** The Java type by which `object` is read; a string when absent. */
  readonly classType?: string;
  readonly count: number;
}

/** A limit for each value of one call argument. */
export interface ParamFlowRule extends ResourceRule, TrialRule, SharedRule {
  /** Index into `args`; negative counts from the end. */
  readonly paramIdx: number;
  readonly count: number;
  /** 0 concurrency, 1 QPS. */
  readonly grade: 0 | 1;
  readonly durationInSec: number;
  readonly burstCount: number;
  /** 0 token bucket, 2 pacing. */
  readonly controlBehavior: 0 | 2;
  readonly maxQueueingTimeMs: number;
  readonly paramFlowItemList: readonly ParamFlowItem[];
}

/** A named degradation switch, read with `isOn`. */
export interface SwitchRule extends LabelledRule {
  readonly name: string;
  readonly on: boolean;
}

/** A drill: errors and delay injected into a resource until `expiresAt`. */
export interface FaultRule extends ResourceRule {
  /** 0 to 1. */
  readonly errorRatio: number;
  readonly delayMs: number;
  /** Unix ms. */
  readonly expiresAt: number;
}

/** Every rule, by kind. */
export interface RuleSet {
  readonly flow: readonly FlowRule[];
  readonly degrade: readonly DegradeRule[];
  readonly system: readonly SystemRule[];
  readonly authority: readonly AuthorityRule[];
  readonly paramFlow: readonly ParamFlowRule[];
  readonly switches: readonly SwitchRule[];
  readonly faults: readonly FaultRule[];
}

/** The name of one list in a rule set. */
export type RuleKind = keyof RuleSet;

/** A rule of any kind. */
export type Rule = RuleSet[RuleKind][number];

/** Rules as people write them: an object or list, JSON text with comments, or the bytes of a file. */
export type RuleInput = object | string | Uint8Array;

/** How to read a {@link RuleInput}. */
export interface ParseOptions {
  /** The kind of a bare list. */
  readonly kind?: RuleKind | undefined;
  /** `skip` drops each invalid rule with a warning, where the default refuses the whole load. */
  readonly onInvalid?: 'throw' | 'skip' | undefined;
}

export const RULE_KINDS = ['flow', 'degrade', 'system', 'authority', 'paramFlow', 'switches', 'faults'] as const;

export const Grade = { concurrency: 0, qps: 1 } as const;
export const Strategy = { direct: 0, relate: 1, chain: 2 } as const;
export const Behavior = { reject: 0, warmUp: 1, pacing: 2, warmUpPacing: 3 } as const;
export const BreakerGrade = { slowRatio: 0, errorRatio: 1, errorCount: 2 } as const;
export const AuthorityStrategy = { allow: 0, deny: 1 } as const;
