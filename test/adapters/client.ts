import { once } from 'node:events';
import http from 'node:http';
import net, { type AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

export interface Reply {
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: string;
  readonly reusedSocket: boolean;
}

/** Serves on loopback for one test at a time, and sends request targets exactly as they are written. */
export function loopback() {
  const cleanups: (() => unknown)[] = [];
  afterEach(() => cleanups.splice(0).forEach((cleanup) => cleanup()));

  return async function listen(app: http.Server | http.RequestListener) {
    const server = app instanceof http.Server ? app : http.createServer(app);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { port } = server.address() as AddressInfo;
    const agent = new http.Agent({ keepAlive: true });
    cleanups.push(() => {
      agent.destroy();
      server.close().closeAllConnections();
    });

    async function send(path: string, { body, ...options }: http.RequestOptions & { body?: string } = {}) {
      const request = http.request({ host: '127.0.0.1', port, path, agent, ...options }).end(body);
      const [response] = await once(request, 'response');
      const { statusCode: status, headers } = response;
      return { status, headers, body: await text(response), reusedSocket: request.reusedSocket } as Reply;
    }

    return {
      server,
      port,
      send,
      /** Sends the requests in turn. */
      async statuses(this: void, ...requests: (string | Parameters<typeof send>)[]) {
        const statuses: number[] = [];
        for (const request of requests) {
          statuses.push((await (typeof request === 'string' ? send(request) : send(...request))).status);
        }
        return statuses;
      },
      /** Pipelines GET requests on a socket of their own, for a client that will hang up. */
      open(this: void, ...paths: string[]) {
        const socket = net.connect(port, '127.0.0.1').resume();
        socket.write(paths.map((path) => `GET ${path} HTTP/1.1\r\nHost: test\r\n\r\n`).join(''));
        cleanups.push(() => socket.destroy());
        return socket;
      },
    };
  };
}

/** A promise that the test resolves. */
export function latch() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}
