// Open-loop load for fleets of processes, and the arithmetic on what it admitted.
import { setTimeout as sleep } from 'node:timers/promises';

/** Monotonic ms, on one scale for every process of the machine. */
export const machineMs = () => Number(process.hrtime.bigint()) / 1e6;

/**
 * From `startAt`, starts `perSecond` calls for each phase's `ms`, however long earlier ones take. `decide` resolves to
 * whether a call passed. Gives every call's start, end and result.
 */
export async function offerLoad(decide, startAt, phases) {
  const calls = [];
  const pending = [];
  let from = startAt;
  for (const { perSecond, ms } of phases) {
    const total = Math.round((perSecond * ms) / 1000);
    // Processes would otherwise all call in step.
    const offset = Math.random();
    for (let index = 0; index < total; index++) {
      const dueAt = from + ((index + offset) * 1000) / perSecond;
      while (machineMs() < dueAt) await sleep(dueAt - machineMs());
      const startedAt = machineMs();
      pending.push(decide().then((passed) => calls.push({ startedAt, endedAt: machineMs(), passed })));
    }
    from += ms;
  }
  await Promise.all(pending);
  return calls;
}

/** When the calls passed, in order. */
export function passTimes(calls, from = -Infinity, to = Infinity) {
  return calls
    .filter(({ passed, endedAt }) => passed && endedAt >= from && endedAt < to)
    .map(({ endedAt }) => endedAt)
    .sort((a, b) => a - b);
}

/** The most that passed in any sliding window. */
export function worstWindow(times, windowMs = 1000) {
  let first = 0;
  return times.reduce((worst, time, index) => {
    while (times[first] <= time - windowMs) first++;
    return Math.max(worst, index - first + 1);
  }, 0);
}
