// Cost: one call after another on the real clock, with a 1 s timeout that is never reached. Ours has an error-ratio
// breaker and a retry configured; opossum has its breaker and its timeout, otherwise at its defaults. The work is an
// async function that returns at once, and its cost is included on both sides.
// Hedging: 10 callers fetch in turn from a loopback server that answers in 10 ms, but for a seeded 2% of requests in
// 200 ms. The hedge starts after 25 ms, under the default budget. Of 3,500 calls, the first 500 warm up. Load is
// counted at the server.
import { compare, ratioRow } from '../support/rounds.mjs';

export const title = 'Timeouts, retry and hedging';

export async function run({ quick }) {
  const worker = (name) => new URL(`../resilience/${name}.mjs`, import.meta.url);
  const cost = await compare(worker('cost'), ['ours', 'opossum'], quick ? 1 : 11);
  const { hedged, plain } = await compare(worker('hedging'), ['hedged', 'plain'], quick ? 1 : 3);
  const opossum = { ours: cost.ours, peer: cost.opossum, peerName: 'opossum' };
  const hedging = { ours: hedged, peer: plain, peerName: 'not hedged' };
  return [
    ratioRow('`run` with a breaker, a timeout and a retry', { ...opossum, key: 'ns', atMost: 1 }),
    ratioRow('The same, allocated', { ...opossum, key: 'bytes', unit: 'B' }),
    ratioRow('Hedged p99, with 2% of replies 20x slow', { ...hedging, key: 'p99Ms', unit: 'ms', atMost: 1 / 3 }),
    ratioRow('The same, load on the server', { ...hedging, key: 'received', unit: 'calls', atMost: 1.1 }),
  ];
}
