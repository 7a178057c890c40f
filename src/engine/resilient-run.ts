import { requireFunction } from '../core/validate.js';
import type { RunOptions, Work } from '../resilience/options.js';
import { CALL_OPTIONS, requireKnownOptions } from './call-options.js';
import type { Engine } from './engine.js';
import { plainRun } from './run.js';

const RUN_OPTIONS: ReadonlySet<string> = new Set([...CALL_OPTIONS, 'isFailure', 'fallback']);

/** `run` with options, or under async context. Throws for a bad option. */
export function resilientRun<T, F>(
  engine: Engine,
  name: string,
  work: Work<T>,
  options: RunOptions<F>,
): Promise<T | F> {
  requireKnownOptions('run', options, RUN_OPTIONS);
  const { fallback, isFailure, signal } = options;
  if (isFailure !== undefined) requireFunction('isFailure', isFailure);
  if (fallback === undefined) return plainRun(engine, name, work, options);
  requireFunction('fallback', fallback);
  return plainRun(engine, name, work, options).catch((cause: unknown) => {
    if (signal?.aborted) throw cause;
    engine.resources.registry.find(name)?.tally('fallbacks');
    engine.events.emit('fallback', { resource: name, cause });
    return fallback(cause);
  });
}
