import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export interface TcpProxy {
  readonly port: number;
  /** As a Redis URL. */
  readonly url: string;
  /** Holds each reply back for this long, keeping their order. */
  delay(ms: number): void;
  /** Keeps sockets open and drops bytes. A connection that lost any stays silent for good, as it would be corrupt. */
  swallow(what?: 'replies' | 'everything'): void;
  /** As `swallow`, for just the open connections that have sent matching text. */
  silence(sent: RegExp): void;
  /** Closes every connection, and each new one. */
  cut(): void;
  /** Ends `delay`, `swallow` and `cut`. */
  restore(): void;
  stop(): Promise<void>;
}

interface Pair {
  sockets: Socket[];
  sent: string;
  silent: boolean;
}

/** A faulty network in front of a loopback port. */
export async function startProxy(targetPort: number): Promise<TcpProxy> {
  const pairs = new Set<Pair>();
  let mode: 'open' | 'replies' | 'everything' | 'cut' = 'open';
  let delayMs = 0;

  const close = (pair: Pair) => {
    pairs.delete(pair);
    for (const socket of pair.sockets) socket.destroy();
  };
  const server = createServer({ noDelay: true }, (client) => {
    if (mode === 'cut') return void client.destroy();
    const target = connect({ host: '127.0.0.1', port: targetPort, noDelay: true });
    const pair = { sockets: [client, target], sent: '', silent: false };
    pairs.add(pair);
    for (const socket of pair.sockets) socket.on('error', () => {}).on('close', () => close(pair));
    client.on('data', (chunk) => {
      if (pair.sent.length < 4096) pair.sent += chunk.toString('latin1');
      if (mode === 'everything') pair.silent = true;
      if (!pair.silent || mode === 'replies') target.write(chunk);
    });
    let delivered: Promise<unknown> = Promise.resolve();
    target.on('data', (chunk) => {
      if (mode !== 'open') pair.silent = true;
      if (pair.silent) return;
      const held = delayMs > 0 && sleep(delayMs, undefined, { ref: false });
      delivered = Promise.all([delivered, held]).then(() => client.write(chunk));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;

  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    delay(ms) {
      delayMs = ms;
    },
    swallow(what = 'replies') {
      mode = what;
    },
    silence(sent) {
      for (const pair of pairs) pair.silent ||= sent.test(pair.sent);
    },
    cut() {
      mode = 'cut';
      pairs.forEach(close);
    },
    restore() {
      mode = 'open';
      delayMs = 0;
    },
    async stop() {
      pairs.forEach(close);
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
