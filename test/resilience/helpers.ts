import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Sentinel, type SentinelOptions, type WorkContext } from 'sentinel-flow';
import { ManualClock } from 'sentinel-flow/testing';

export const AT_ONCE = { kind: 'fixed', baseMs: 0 } as const;

export const httpError = (status: number, headers = {}) =>
  Object.assign(new Error(`status ${status}`), { status, headers });

export const never = () => new Promise<never>(() => {});

export function setUp(options: SentinelOptions = {}) {
  const clock = new ManualClock();
  const sentinel = new Sentinel({ clock, ...options });
  const warnings: string[] = [];
  sentinel.on('warning', ({ code }) => warnings.push(code));
  const after = <T>(ms: number, value?: T) => new Promise<T>((resolve) => clock.setTimer(() => resolve(value!), ms));

  /** Work that notes when each attempt began, and its context. */
  function recorded<T>(behave: (context: WorkContext) => T) {
    const work = (context: WorkContext) => {
      work.times.push(clock.now());
      work.contexts.push(context);
      return behave(context);
    };
    work.times = [] as number[];
    work.contexts = [] as WorkContext[];
    return work;
  }

  /** Fills in the promise's result, and when it came. */
  function watch<T>(promise: Promise<T>) {
    const seen: { value?: T; error?: any; at?: number } = {};
    promise.then(
      (value) => Object.assign(seen, { value, at: clock.now() }),
      (error) => Object.assign(seen, { error, at: clock.now() }),
    );
    return seen;
  }

  async function settle<T>(promise: Promise<T>, withinMs = 50_000) {
    const seen = watch(promise);
    await clock.advance(withinMs);
    return seen;
  }

  const failing = (error: () => unknown = () => httpError(503)) => recorded(() => Promise.reject(error()));
  return { clock, sentinel, warnings, after, recorded, failing, watch, settle };
}

/** Starts loopback servers, and closes them after each test of the enclosing suite. */
export function useServers() {
  const servers: ReturnType<typeof createServer>[] = [];
  afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));
  return async (listener: RequestListener) => {
    const server = createServer(listener);
    servers.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  };
}
