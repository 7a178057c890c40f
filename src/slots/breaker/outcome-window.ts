import type { Clock } from '../../core/clock.js';

/** Completed and bad calls over a span of buckets that align to Unix time. With one bucket it empties at each boundary. */
export class OutcomeWindow {
  total = 0;
  bad = 0;
  private index = 0;
  /** The clock reading at which the current bucket closes. */
  private bucketEnd = -Infinity;
  /** The closed buckets that are still in the span, oldest first. */
  private closed: { index: number; total: number; bad: number }[] | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly bucketMs: number,
    private readonly bucketCount: number,
  ) {}

  add(now: number, isBad: boolean): void {
    if (now >= this.bucketEnd) this.roll(now);
    this.total++;
    if (isBad) this.bad++;
  }

  clear(): void {
    this.total = this.bad = 0;
    this.closed = undefined;
  }

  private roll(now: number): void {
    const { timeOrigin } = this.clock;
    const index = Math.floor((timeOrigin + now) / this.bucketMs);
    if (index - this.index >= this.bucketCount) this.clear();
    else if (index > this.index) this.slide(index);
    this.index = index;
    this.bucketEnd = (index + 1) * this.bucketMs - timeOrigin;
  }

  private slide(index: number): void {
    const closed = (this.closed ??= []);
    const closing = { index: this.index, total: this.total, bad: this.bad };
    for (const { total, bad } of closed) {
      closing.total -= total;
      closing.bad -= bad;
    }
    closed.push(closing);
    while (closed[0]!.index <= index - this.bucketCount) {
      const { total, bad } = closed.shift()!;
      this.total -= total;
      this.bad -= bad;
    }
  }
}
