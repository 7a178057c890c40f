/** What the console's server and its page say to each other. It imports nothing, so that both can compile it. */

export type BreakerState = 'closed' | 'open' | 'half-open';

/** Calls a second, and their mean latency in ms (null when none completed). */
export interface Rates {
  readonly pass: number;
  readonly block: number;
  readonly exception: number;
  readonly avgRt: number | null;
}

/** One whole second; `time` is Unix ms at its start. */
export interface Point extends Rates {
  readonly time: number;
}

export interface ResourceRow extends Rates {
  readonly name: string;
  readonly concurrency: number;
  /** The worst state among its breakers; absent when it has none. */
  breaker?: BreakerState;
}

export interface BreakerRow {
  readonly resource: string;
  /** The resource as its rule names it, which may be a pattern. */
  readonly subject: string;
  /** The rule in words. */
  readonly rule: string;
  readonly dryRun: boolean;
  /** How many processes hold it in each state. */
  readonly states: Readonly<Record<BreakerState, number>>;
}

/** What one rule has refused since it was loaded, or with `dryRun` would have. */
export interface BlockRow {
  readonly kind: string;
  readonly rule: string;
  readonly dryRun: boolean;
  readonly count: number;
  /** The latest refusal. */
  readonly time: number;
  readonly resource: string;
  readonly reason: string;
}

export interface ProcessRow {
  readonly id: string;
  readonly host: string;
  readonly pid: number;
  readonly startedAt: number;
  /** Null until it has taken shared rules. */
  readonly version: number | null;
}

export interface SwitchRow {
  readonly name: string;
  readonly on: boolean;
  /** Processes that hold different values of their own. */
  readonly mixed: boolean;
}

export interface Overview {
  /** A fleet's namespace; null for one process. */
  readonly namespace: string | null;
  readonly time: number;
  /** 0 until a fleet's first push. */
  readonly version: number;
  readonly total: Rates;
  readonly resources: readonly ResourceRow[];
  /** Some of the quietest resources were left out of the figures. */
  readonly truncated: boolean;
  readonly breakers: readonly BreakerRow[];
  readonly blocks: readonly BlockRow[];
  readonly processes: readonly ProcessRow[];
  readonly switches: readonly SwitchRow[];
}

export interface State extends Overview {
  readonly readOnly: boolean;
}

export interface RuleText {
  readonly version: number;
  readonly text: string;
}

export interface VersionRow {
  readonly version: number;
  readonly time: number;
  readonly note: string;
}

/** One rule that differs. */
export interface Change {
  readonly type: 'added' | 'removed' | 'changed' | 'reordered';
  readonly kind: string;
  /** What the rule is about, such as its resource. */
  readonly subject: string;
  /** The rule in words, or a line for each field that changed. */
  readonly details: readonly string[];
}

export interface Problem {
  readonly message: string;
  readonly line?: number;
}

/** What saving would do to the rules of `version`. */
export interface Review {
  readonly version: number;
  readonly problems: readonly Problem[];
  readonly warnings: readonly string[];
  readonly changes: readonly Change[];
  /** The first changes are listed; this many are not. */
  readonly moreChanges: number;
}

export interface Saved {
  readonly version: number;
  readonly warnings: readonly string[];
}

export interface Failure {
  readonly error: string;
}
