import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `attempt` neither throws nor returns false, and gives its result. Past the deadline, throws why not. */
export async function eventually<T>(
  attempt: () => T | Promise<T>,
  { timeoutMs = 15_000, intervalMs = 10 } = {},
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      const result = await attempt();
      if (result !== false) return result;
      throw new Error(`Still false after ${timeoutMs} ms: ${String(attempt)}`);
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await sleep(intervalMs);
  }
}
