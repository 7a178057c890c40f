import type { Call, Pending, Verdict } from '../../../core/check.js';

/** One verdict from several that are awaited together: the first refusal, or else the longest wait. */
export function allOf(call: Call, verdicts: readonly (undefined | number | Pending)[]): Verdict {
  const pending = verdicts.filter((verdict) => typeof verdict === 'object');
  let passesAt = call.now + Math.max(0, ...verdicts.filter((verdict) => typeof verdict === 'number'));
  const rest = (): Verdict => (passesAt > call.now ? passesAt - call.now : undefined);
  if (pending.length === 0) return rest();

  const start = (resume: (verdict: Verdict) => void): (() => void) => {
    const cancels = new Set<() => void>();
    const cancelAll = (): void => cancels.forEach((cancel) => cancel());
    const follow = (wait: Pending): void => {
      const cancel = wait.start((verdict) => {
        cancels.delete(cancel);
        if (typeof verdict === 'object' && verdict.blocked) {
          cancelAll();
          return resume(verdict);
        }
        if (typeof verdict === 'object') follow(verdict);
        else passesAt = Math.max(passesAt, call.now + (verdict ?? 0));
        if (cancels.size === 0) resume(rest());
      });
      cancels.add(cancel);
    };
    pending.forEach(follow);
    return cancelAll;
  };
  return { blocked: false, waitsFor: 'redis', start };
}
