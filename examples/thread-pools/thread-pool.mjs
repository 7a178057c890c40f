import { Piscina } from 'piscina';

/**
 * Runs one kind of task on threads of its own, as the resource `name`.
 * Give that resource a concurrency limit of `threads`, so that calls queue in the rule's bounded queue.
 */
export function threadPool(sentinel, name, { threads, timeoutMs }) {
  const filename = new URL('tasks.mjs', import.meta.url).href;
  const pool = new Piscina({ filename, name, minThreads: threads, maxThreads: threads });
  return {
    // A timeout aborts the signal, and piscina then ends the thread and starts another.
    run: (input) => sentinel.run(name, ({ signal }) => pool.run(input, { signal }), { timeoutMs }),
    close: () => pool.destroy(),
  };
}
