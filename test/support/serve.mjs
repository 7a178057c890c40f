// The child's side of processes.ts.

/** What the parent gave to `startChild`. */
export const settings = JSON.parse(process.argv[2] ?? '{}');

/** Answers the parent's requests with `handlers`, and ends with the parent. */
export function serve(handlers) {
  process.on('disconnect', () => process.exit());
  process.on('message', async ({ id, name, args }) => {
    try {
      process.send({ id, value: await handlers[name](...args) });
    } catch (error) {
      process.send({ id, error: String(error?.stack ?? error) });
    }
  });
  process.send({ id: 0 });
}
