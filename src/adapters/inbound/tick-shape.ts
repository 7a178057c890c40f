import { executionAsyncResource } from 'node:async_hooks';

const kept: object[] = [];

/**
 * Keeps one record of `process.nextTick` alive. If full collections find none, V8 forgets their shape and builds all
 * later ones on a slow path, and Node makes several for each request. Loading the engine beside a framework is enough
 * to cause such collections, which on Node 20 cost a hello-world server far more than guarding its requests does.
 */
export function keepTickShape(): void {
  process.nextTick(() => (kept[0] ??= executionAsyncResource()));
}
