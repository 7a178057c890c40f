import { once } from 'node:events';

/** Serves on a free loopback port. */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    close() {
      server.close().closeAllConnections();
    },
  };
}
