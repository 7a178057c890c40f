import { type Clock, unixMs } from '../core/clock.js';
import { causesOf, headerOf } from '../core/failure.js';

const SECONDS = /^\d+(\.\d+)?$/;
// All three forms of an HTTP date start with the day's name. Date.parse alone would read "-5" as a year.
const HTTP_DATE = /^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)/i;

/** The wait that a failure's `Retry-After` header asks for; 0 where there is none, or it cannot be read. */
export function retryAfterMs(failure: unknown, clock: Clock): number {
  for (const cause of causesOf(failure)) {
    const value = headerOf(cause, 'retry-after')?.trim();
    if (value === undefined) continue;
    if (SECONDS.test(value)) return Number(value) * 1000;
    if (!HTTP_DATE.test(value)) return 0;
    // The server's own Date header spares us any difference between its clock and ours.
    const now = parseHttpDate(headerOf(cause, 'date') ?? '') || unixMs(clock);
    return Math.max(0, parseHttpDate(value) - now) || 0;
  }
  return 0;
}

/** Every HTTP date is in GMT, though the asctime form does not say so. */
function parseHttpDate(text: string): number {
  return Date.parse(text.endsWith('GMT') ? text : `${text} GMT`);
}
