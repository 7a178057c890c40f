// HTTP load on loopback from raw sockets: an HTTP client would cost more than the refusals that it measures.
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const MAX_SOCKETS = 1000;
const STATUS_AT = 'HTTP/1.1 '.length;

/** At most `MAX_SOCKETS` requests at once, one a socket. The rest wait here, and that wait counts as latency. */
class Client {
  #port;
  #pooled;
  #sockets = new Set();
  #idle = [];
  #waiting = [];
  // Replies are small enough to arrive whole, and only their status is read.
  #buffer = Buffer.alloc(4096);

  constructor(port, pooled) {
    this.#port = port;
    this.#pooled = pooled;
  }

  /** Opens the pool one answered request at a time, so that no connection is still in the server's backlog. */
  async fillPool(size) {
    while (this.#pooled && this.#sockets.size < size) {
      await new Promise((done) => this.#write(this.#open(), { path: '/absent', priority: 'normal', done }));
    }
  }

  /** `done` gets the status, or 0 if the connection failed. */
  send(priority, done) {
    this.#waiting.push({ path: '/', priority, done });
    this.#next();
  }

  close() {
    this.#waiting = [];
    for (const socket of this.#sockets) socket.destroy();
  }

  #next() {
    if (this.#waiting.length === 0) return;
    const socket = this.#idle.pop() ?? (this.#sockets.size < MAX_SOCKETS ? this.#open() : undefined);
    if (socket) this.#write(socket, this.#waiting.shift());
  }

  #open() {
    const callback = (_length, buffer) => this.#finish(socket, Number(buffer.latin1Slice(STATUS_AT, STATUS_AT + 3)));
    const socket = connect({ host: '127.0.0.1', port: this.#port, onread: { buffer: this.#buffer, callback } });
    this.#sockets.add(socket);
    socket.on('error', () => {});
    socket.on('close', () => {
      this.#sockets.delete(socket);
      socket.request?.done(0);
      this.#next();
    });
    return socket;
  }

  #write(socket, request) {
    socket.request = request;
    const connection = this.#pooled ? 'keep-alive' : 'close';
    socket.write(
      `GET ${request.path} HTTP/1.1\r\nhost: bench\r\nconnection: ${connection}\r\nx-priority: ${request.priority}\r\n\r\n`,
    );
  }

  #finish(socket, status) {
    const { request } = socket;
    socket.request = undefined;
    if (this.#pooled) this.#idle.push(socket);
    else socket.destroy();
    request?.done(status);
    this.#next();
  }
}

/** Successes a second in the best of some half seconds, with 16 callers that each send again once answered. */
export async function closedLoop({ port, pooled, windows }) {
  const client = new Client(port, pooled);
  let served = 0;
  let running = true;
  const call = () =>
    client.send('normal', (status) => {
      if (status === 200) served++;
      if (running) call();
    });
  for (let caller = 0; caller < 16; caller++) call();
  let best = 0;
  for (let window = 0; window < windows; window++) {
    const start = performance.now();
    served = 0;
    await sleep(500);
    best = Math.max(best, (served * 1000) / (performance.now() - start));
  }
  running = false;
  client.close();
  return best;
}

/**
 * Sends `perSecond` requests a second at Poisson times, whatever the server does. Gives those due after the warm-up,
 * each with its status (0 if unanswered) and its latency from the time it was due.
 */
export async function openLoop({ port, pooled, perSecond, highShare = 0, warmUpMs, measureMs, deadlineMs }) {
  const client = new Client(port, pooled);
  await client.fillPool(Math.min(MAX_SOCKETS, Math.ceil((perSecond * deadlineMs) / 1000) + 10));
  const requests = [];
  const start = performance.now() + warmUpMs;
  const end = start + measureMs;
  // The load goes on while the last measured requests wait, or they would have the server to themselves.
  for (let due = performance.now(); due < end + deadlineMs; due -= (Math.log(1 - Math.random()) * 1000) / perSecond) {
    if (due > performance.now()) await sleep(due - performance.now());
    const request = { due, priority: Math.random() < highShare ? 'high' : 'normal', status: 0, latencyMs: Infinity };
    if (due >= start && due < end) requests.push(request);
    client.send(request.priority, (status) => {
      request.status = status;
      request.latencyMs = performance.now() - request.due;
    });
  }
  client.close();
  return requests;
}
