import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

// Not Sets: one that churns leaves a chain of old tables, which carries every request into the old generation.
const pipelinedBySocket = new WeakMap<Socket, (() => void)[]>();

/** Calls back once, when the response has been sent or never will be. That may be at once. */
export function onResponseEnd(request: IncomingMessage, response: ServerResponse, callback: () => void): void {
  const { socket } = request;
  if (response.destroyed || socket.destroyed) return callback();
  if (response.socket !== null) return void response.on('close', callback);

  // A pipelined response that still waits for its turn on the socket hears nothing when the socket closes.
  const waiting = pipelinedBySocket.get(socket) ?? watchSocket(socket);
  const end = (): void => {
    const index = waiting.indexOf(end);
    if (index < 0) return;
    waiting.splice(index, 1);
    callback();
  };
  waiting.push(end);
  response.on('close', end);
}

function watchSocket(socket: Socket): (() => void)[] {
  const waiting: (() => void)[] = [];
  pipelinedBySocket.set(socket, waiting);
  socket.once('close', () => waiting.slice().forEach((end) => end()));
  return waiting;
}

/** Whether a response that never ended was cut off on this side, as by a socket timeout or a stream that fails. */
export function brokeOff(request: IncomingMessage, response: ServerResponse): boolean {
  if (request.httpVersionMajor > 1) return false;
  // A client that leaves is seen as the end of its data, or as a reset. Node 24 then also fails its pipelined responses.
  const { readableEnded, errored } = request.socket;
  if (readableEnded || (errored && errored !== response.errored)) return false;
  return Boolean(response.errored) || request.complete;
}
