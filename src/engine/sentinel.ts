import type { Block } from '../core/block.js';
import type { CallOptions, Entry } from '../core/entry.js';
import { rejectBlocked } from '../core/errors.js';
import type { SentinelEvents } from '../core/events.js';
import type { RuleSource } from '../core/rule-source.js';
import type { BreakerStatus, ResourceStats, Snapshot, Stats } from '../core/snapshot.js';
import { invalid, requireFunction, requireName, requireOptions } from '../core/validate.js';
import type { RunOptions, Work } from '../resilience/options.js';
import type { ParsedRules } from '../rules/parse.js';
import type { ParseOptions, RuleInput, RuleSet } from '../rules/types.js';
import { CALL_OPTIONS } from './call-options.js';
import { drain, type DrainOptions, type DrainReport } from './drain.js';
import { Engine } from './engine.js';
import { enter, orThrow, tryEnter } from './enter.js';
import { checkOptions, type SentinelOptions } from './options.js';
import { resilientRun } from './resilient-run.js';
import { plainRun } from './run.js';
import { filteredStats, resourceStats, statsOf, takeSnapshot, type StatsFilter } from './snapshot.js';

/** The parts behind a `Sentinel`, for what is built on it. Throws TypeError for anything else. */
export let engineOf: (sentinel: Sentinel) => Engine;

/** Guards calls with rules that can change while the program runs. One serves a whole process. */
export class Sentinel {
  readonly #engine: Engine;

  static {
    engineOf = (sentinel) => {
      if (!(sentinel instanceof Sentinel)) throw invalid('sentinel', 'a Sentinel', sentinel);
      return sentinel.#engine;
    };
  }

  /** Throws `TypeError` for a bad option and `RuleError` for bad rules. */
  constructor(options: SentinelOptions = {}) {
    checkOptions(options);
    const engine = (this.#engine = new Engine(options));
    const { rules } = options;
    if (rules !== undefined) engine.events.deferWarnings(() => engine.rules.loadLocal(rules));
    engine.events.deferWarnings(() => engine.joinFleet());
  }

  /** Runs `work` under the resource's rules. Rejects with `BlockedError`, or with whatever the work threw. */
  run<T, F = never>(resource: string, work: Work<T>, options?: RunOptions<F>): Promise<T | F> {
    const engine = this.#engine;
    try {
      requireFunction('work', work);
      return options === undefined && engine.storage === undefined
        ? plainRun(engine, resource, work, undefined)
        : resilientRun(engine, resource, work, options === undefined ? {} : options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Admits a call, after any wait that its rules impose, or rejects with `BlockedError`. Always `exit` the entry. */
  entry(resource: string, options?: CallOptions): Promise<Entry> {
    try {
      if (options !== undefined) requireOptions('entry', options, CALL_OPTIONS);
      const decision = enter(this.#engine, resource, options);
      if (decision instanceof Promise) return decision.then(orThrow);
      return decision.blocked ? rejectBlocked(decision) : Promise.resolve(decision);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Admits or refuses a call at once. A call that would have to wait is blocked, with `reason: 'wouldWait'`. */
  tryEntry(resource: string, options?: CallOptions): Entry | Block {
    if (options !== undefined) requireOptions('tryEntry', options, CALL_OPTIONS);
    return tryEnter(this.#engine, resource, options);
  }

  /** Replaces the kinds given, all or nothing. Throws `RuleError` if any rule is invalid. */
  loadRules(input: RuleInput, options?: ParseOptions): ParsedRules {
    return this.#engine.rules.loadLocal(input, options);
  }

  /** Loads a source's rules and follows it. Its kinds outrank `loadRules` and earlier sources. */
  useSource(source: RuleSource): Promise<void> {
    return this.#engine.rules.useSource(source);
  }

  /** The rules in force. */
  getRules(): RuleSet {
    return this.#engine.resources.book.rules;
  }

  /** Reads a switch. One that no rule names is off. */
  isOn(name: string): boolean {
    return this.#engine.resources.book.switches.get(requireName('name', name)) ?? false;
  }

  /** A resource's statistics; zeros for an unseen name. */
  stats(resource: string): ResourceStats;
  /** The statistics of one origin, or one entrance, of a resource. */
  stats(resource: string, filter: StatsFilter): Stats;
  stats(resource: string, filter?: StatsFilter): Stats {
    const found = this.#engine.resources.registry.find(requireName('resource', resource));
    return filter === undefined ? resourceStats(this.#engine, found) : filteredStats(this.#engine, found, filter);
  }

  /** The statistics of all inbound calls together. */
  inboundStats(): Stats {
    return statsOf(this.#engine, this.#engine.inbound);
  }

  /** The statistics of all calls made with a `group`. */
  groupStats(group: string): Stats {
    return statsOf(this.#engine, this.#engine.resources.groups.find(requireName('group', group))?.node);
  }

  /** A resource's breakers, in checking order. */
  breakers(resource: string): BreakerStatus[] {
    return this.#engine.resources.breakersOf(requireName('resource', resource));
  }

  /** Everything that the engine knows, as plain data. */
  snapshot(): Snapshot {
    return takeSnapshot(this.#engine);
  }

  /** Listens to an event, and returns the function that stops listening. A listener that throws breaks no call. */
  on<Name extends keyof SentinelEvents>(event: Name, listener: (event: SentinelEvents[Name]) => unknown): () => void {
    this.#engine.events.on(event, listener);
    return () => this.off(event, listener);
  }

  /** Stops a listener. */
  off<Name extends keyof SentinelEvents>(event: Name, listener: (event: SentinelEvents[Name]) => unknown): void {
    this.#engine.events.off(event, listener);
  }

  /** Resolves once the first shared rules are in, or their deadline has passed. */
  async ready(): Promise<void> {
    await this.#engine.fleet?.ready();
  }

  /**
   * Stops gracefully, for good: turns readiness off, serves on for `graceMs`, then refuses new inbound calls and waits
   * for the open ones. Resolves with what was left at `timeoutMs`.
   */
  drain(options: DrainOptions = {}): Promise<DrainReport> {
    return drain(this.#engine, options);
  }

  /** Closes its queues and stores, the coordinator and the rule sources. Calls go on being decided, by the last rules. */
  async close(): Promise<void> {
    this.#engine.isStopping = true;
    const queues = Array.from(this.#engine.queueClosers, (close) => close());
    await Promise.all([...queues, this.#engine.rules.close(), this.#engine.cluster?.close()]);
  }
}
