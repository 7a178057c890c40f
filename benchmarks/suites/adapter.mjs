// What guardFastify costs a hello-world route that has one QPS rule, against the same server without it.
//
// Each server is a process of its own. A raw-socket client keeps 50 loopback connections busy, with 1 request in
// flight on each, or 10 as Fastify's own benchmark does. The two servers take short turns, so that both meet the same
// noise, and are started afresh several times, because each process is compiled a little differently. The figure is
// the median ratio of neighbouring turns. The server's CPU time is shown too: a slow client could hide a cost in
// throughput, but not there.
import { once } from 'node:events';
import net from 'node:net';
import { startChild } from '../../test/support/processes.ts';

export const title = 'Adapter on a hello-world Fastify route';

const CONNECTIONS = 50;
const WARM_UP_MS = 1000;
const TURN_MS = 200;
const MAX_LOSS = 0.05;
const REQUEST = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n';
const END_OF_BODY = '}'.charCodeAt(0);

export async function run({ quick }) {
  const rows = [];
  for (const depth of [1, 10]) {
    const pairs = [];
    for (let start = 0; start < (quick ? 1 : 5); start++) pairs.push(...(await takeTurns(depth, quick ? 10 : 15)));
    const middle = (pick) => pairs.map(pick).sort((a, b) => a - b)[pairs.length >> 1];
    const loss = 1 - middle(({ guarded, plain }) => guarded.perSecond / plain.perSecond);
    const mode = depth === 1 ? 'keep-alive' : `${depth} pipelined`;
    rows.push(
      {
        measure: `Requests a second, ${mode}`,
        ours: `${Math.round(middle(({ guarded }) => guarded.perSecond))} (${(loss * 100).toFixed(1)}% lost)`,
        peer: `${Math.round(middle(({ plain }) => plain.perSecond))} unguarded`,
        target: `at most ${MAX_LOSS * 100}% lost`,
        met: loss <= MAX_LOSS,
      },
      {
        measure: `Server CPU a request, ${mode}`,
        ours: `${middle(({ guarded }) => guarded.cpuUs).toFixed(1)} µs`,
        peer: `${middle(({ plain }) => plain.cpuUs).toFixed(1)} µs unguarded`,
      },
    );
  }
  return rows;
}

async function takeTurns(depth, turns) {
  const file = new URL('../adapter/server.mjs', import.meta.url);
  const servers = { plain: await startChild(file), guarded: await startChild(file, { guarded: true }) };
  try {
    for (const server of Object.values(servers)) await load(server, depth, WARM_UP_MS);
    const pairs = [];
    for (let turn = 0; turn < turns; turn++) {
      const pair = {};
      for (const name of turn % 2 ? ['plain', 'guarded'] : ['guarded', 'plain']) {
        pair[name] = await load(servers[name], depth, TURN_MS);
      }
      pairs.push(pair);
    }
    return pairs;
  } finally {
    await Promise.all(Object.values(servers).map((server) => server.kill()));
  }
}

const socketsByServer = new WeakMap();

async function load(server, depth, durationMs) {
  if (!socketsByServer.has(server)) {
    const port = await server.request('port');
    const sockets = Array.from({ length: CONNECTIONS }, () => net.connect({ port, host: '127.0.0.1', noDelay: true }));
    await Promise.all(sockets.map((socket) => once(socket, 'connect')));
    socketsByServer.set(server, sockets);
  }
  const cpuBefore = await server.request('cpuMs');
  const start = performance.now();
  const counts = await Promise.all(
    socketsByServer.get(server).map((socket) => pump(socket, depth, start + durationMs)),
  );
  const seconds = (performance.now() - start) / 1000;
  const replies = counts.reduce((sum, count) => sum + count);
  return { perSecond: replies / seconds, cpuUs: (((await server.request('cpuMs')) - cpuBefore) * 1000) / replies };
}

/** Sends batches of `depth` requests until `end`, and resolves with the number of replies. */
function pump(socket, depth, end) {
  const batch = Buffer.from(REQUEST.repeat(depth));
  let replies = 0;
  return new Promise((resolve, reject) => {
    socket.removeAllListeners('data').removeAllListeners('error').on('error', reject);
    socket.on('data', (chunk) => {
      const before = replies;
      if (before === 0 && !chunk.includes('200 OK')) reject(new Error(`The server answered: ${chunk}`));
      for (let at = chunk.indexOf(END_OF_BODY); at >= 0; at = chunk.indexOf(END_OF_BODY, at + 1)) replies++;
      if (replies === before || replies % depth !== 0) return;
      if (performance.now() < end) socket.write(batch);
      else resolve(replies);
    });
    socket.write(batch);
  });
}
