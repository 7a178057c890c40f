import { spawn, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis, type RedisOptions } from 'ioredis';
import { findProgram } from '../../scripts/programs.mjs';

// Below the ephemeral range, so that no outgoing connection takes the port of a server that is down.
const FIRST_PORT = 10_000;
const PORTS = 5000;
const READY = /ready to accept connections|\+monitor master/i;

export interface RedisServerOptions {
  /** More lines of redis.conf. */
  config?: string[] | ((port: number) => string[]);
  /** More arguments, such as `--sentinel`. */
  args?: string[];
  /** What `client` needs to get in, such as a password. */
  clientOptions?: RedisOptions;
}

/** A real Redis on loopback. It ends with this process, however that ends. */
export class RedisServer {
  readonly url: string;
  readonly #options: RedisServerOptions;
  readonly #claim: Server;
  #process: ChildProcess | undefined;
  #client: Redis | undefined;

  constructor(
    readonly port: number,
    claim: Server,
    options: RedisServerOptions,
  ) {
    this.url = `redis://127.0.0.1:${port}`;
    this.#claim = claim;
    this.#options = options;
  }

  /** For looking at and tampering with the server. Read it anew after a restart. */
  get client(): Redis {
    const options = { host: '127.0.0.1', port: this.port, disconnectTimeout: 0, ...this.#options.clientOptions };
    return (this.#client ??= new Redis(options).on('error', () => {}));
  }

  /** Starts empty on the same port, killing the server first if it runs. */
  async restart(): Promise<void> {
    await this.kill();
    const { config = [], args = [] } = this.#options;
    const folder = mkdtempSync(join(tmpdir(), 'sentinel-flow-redis-'));
    const lines = [`port ${this.port}`, 'bind 127.0.0.1', 'save ""', `dir "${folder}"`];
    const file = join(folder, 'redis.conf');
    writeFileSync(file, [...lines, ...(Array.isArray(config) ? config : config(this.port)), ''].join('\n'));
    const server = spawn(findProgram('redis-server'), [file, ...args], { stdio: ['ignore', 'pipe', 'pipe'] });
    // Its input closes when this process dies, even by SIGKILL.
    const script = 'trap "" INT TERM HUP; read _; kill -9 "$0"; rm -rf "$1"';
    const watchdog = spawn('sh', ['-c', script, String(server.pid), folder], { stdio: ['pipe', 'ignore', 'ignore'] });
    this.#process = server;
    server.once('exit', () => {
      watchdog.kill('SIGKILL');
      rmSync(folder, { recursive: true, force: true });
      this.#process = undefined;
    });
    await new Promise<void>((resolve, reject) => {
      let log = '';
      const read = (chunk: Buffer) => {
        log = (log + chunk.toString()).slice(-4000);
        if (READY.test(log)) resolve();
      };
      server.stdout.on('data', read);
      server.stderr.on('data', read);
      server.once('error', reject).once('close', () => reject(new Error(`redis-server ended:\n${log}`)));
    });
  }

  /** SIGKILL. The port stays reserved for `restart`. */
  async kill(): Promise<void> {
    this.#client?.disconnect();
    this.#client = undefined;
    const server = this.#process;
    if (server?.kill('SIGKILL')) await once(server, 'exit');
  }

  /** SIGSTOP: sockets stay open and nothing is answered. */
  freeze(): void {
    this.#process?.kill('SIGSTOP');
  }

  thaw(): void {
    this.#process?.kill('SIGCONT');
  }

  async stop(): Promise<void> {
    await this.kill();
    this.#claim.close();
  }
}

export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  for (let attempt = 1; ; attempt++) {
    const port = FIRST_PORT + randomInt(PORTS);
    // Holding a twin port keeps other test runs off this one while the server is down.
    const claim = createServer().listen(port + PORTS, '127.0.0.1');
    try {
      await once(claim.unref(), 'listening');
      const server = new RedisServer(port, claim, options);
      await server.restart();
      return server;
    } catch (error) {
      claim.close();
      if (attempt === 20 || !/already in use/i.test(String(error))) throw error;
    }
  }
}
