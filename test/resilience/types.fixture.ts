// Only compiled, by types.test.ts.
import type { Sentinel } from 'sentinel-flow';

declare const sentinel: Sentinel;
declare const perhaps: boolean;
const work = async () => 1;

export const retried: Promise<number> = sentinel.run('a', work, { idempotent: true, retry: {} });
export const hedged: Promise<number> = sentinel.run('a', work, { idempotent: true, hedge: { afterMs: 1 } });
export const once: Promise<number | string> = sentinel.run('a', work, { idempotent: perhaps, fallback: () => '' });

// @ts-expect-error A retry needs idempotent: true.
void sentinel.run('a', work, { retry: {} });
// @ts-expect-error So does a hedge.
void sentinel.run('a', work, { idempotent: perhaps, hedge: { afterMs: 1 } });
// @ts-expect-error A call cannot have both.
void sentinel.run('a', work, { idempotent: true, retry: {}, hedge: { afterMs: 1 } });
// @ts-expect-error The fallback's type is part of the result.
export const narrowed: Promise<number> = sentinel.run('a', work, { fallback: () => '' });
