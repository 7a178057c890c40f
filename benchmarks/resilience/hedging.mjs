// The latency of calls to a server with a slow tail, hedged or plain.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Sentinel } from 'sentinel-flow';
import { guardFetch } from 'sentinel-flow/fetch';

const CALLS = 3000;
const WARM_UP_CALLS = 500;
const CALLERS = 10;
const USUAL_MS = 10;
const SLOW_SHARE = 0.02;

const isSlow = (serial) => createHash('sha256').update(String(serial)).digest().readUInt32BE() / 2 ** 32 < SLOW_SHARE;

let received = 0;
const server = createServer((request, response) => {
  setTimeout(() => response.end('ok'), isSlow(received++) ? 20 * USUAL_MS : USUAL_MS);
});
await once(server.listen(0, '127.0.0.1'), 'listening');

const url = `http://127.0.0.1:${server.address().port}/`;
const get = guardFetch(new Sentinel(), process.argv[2] === 'hedged' ? { hedge: { afterMs: 25 } } : {});
const latencies = [];

async function caller(calls) {
  for (let call = 0; call < calls / CALLERS; call++) {
    const start = performance.now();
    assert.equal(await (await get(url)).text(), 'ok');
    latencies.push(performance.now() - start);
  }
}

const load = (calls) => Promise.all(Array.from({ length: CALLERS }, () => caller(calls)));
await load(WARM_UP_CALLS);
latencies.length = received = 0;
await load(CALLS);
server.close().closeAllConnections();
latencies.sort((a, b) => a - b);
console.log(JSON.stringify({ p99Ms: latencies[Math.ceil(CALLS * 0.99) - 1], received }));
