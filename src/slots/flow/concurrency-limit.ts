import { Refusal } from '../../core/block.js';
import { Stage, type Call, type Check, type Verdict } from '../../core/check.js';
import { Hold } from '../../core/hold.js';
import type { FlowRule } from '../../rules/types.js';
import type { StatNode } from '../../stats/node.js';
import { OVER_CONCURRENCY } from './causes.js';

/** Refuses a call that would pass the number allowed to run at once. */
export class ConcurrencyLimit implements Check<FlowRule> {
  readonly stage: Stage = Stage.flow;
  private hold: Hold | undefined = undefined;

  constructor(
    public rule: FlowRule,
    protected readonly node: StatNode,
  ) {}

  /** A dry run queues nobody, so the calls that would have queued are running. */
  protected get limit(): number {
    const { count, dryRun, maxQueueSize } = this.rule;
    return dryRun ? count + (maxQueueSize ?? 0) : count;
  }

  protected get running(): number {
    return this.node.concurrency + (this.hold === undefined ? 0 : this.hold.amount);
  }

  check(call: Call): Verdict {
    return this.hasRoom(call) ? undefined : this.refuse(call);
  }

  holdPlace(call: Call): void {
    (this.hold ??= new Hold('calls', () => this.onRoom())).take(call);
  }

  update(rule: FlowRule): void {
    this.rule = rule;
  }

  protected hasRoom(call: Call): boolean {
    return this.running + call.count <= this.limit;
  }

  protected refuse(call: Call): Verdict {
    return new Refusal(OVER_CONCURRENCY, call.resource, this.rule, this.running, undefined);
  }

  /** There may be room that no exit announced. */
  protected onRoom(): void {}
}
