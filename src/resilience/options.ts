import type { CallOptions, Entry } from '../core/entry.js';

/** What the work of `run` receives. */
export interface WorkContext {
  /** Aborts when the caller's signal does, or the attempt's time is up. */
  readonly signal: AbortSignal;
  /** This attempt's entry, to pass as `parent`. */
  readonly entry: Entry;
  /** The first is 1. */
  readonly attempt: number;
}

/** The function that `run` protects. */
export type Work<T> = (context: WorkContext) => T | PromiseLike<T>;

/** The options of `run`. `F` is what the fallback gives. */
export interface RunOptions<F = never> extends CallOptions {
  /** Whether a thrown value counts against breakers. By default every one does. */
  readonly isFailure?: ((error: unknown) => boolean) | undefined;
  /** Gives the result in place of a block, timeout or failure. */
  readonly fallback?: ((error: unknown) => F | PromiseLike<F>) | undefined;
}
