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
  const cost = await compare(worker('cost'), ['ours', 'opossum'], quick ? 1 : 7);
  const { hedged, plain } = await compare(worker('hedging'), ['hedged', 'plain'], quick ? 1 : 3);
  return [
    ratioRow('`run` with a breaker, a timeout and a retry', 'ns', cost.ours.ns, 'opossum', cost.opossum.ns, 1),
    ratioRow('The same, allocated', 'B', cost.ours.bytes, 'opossum', cost.opossum.bytes),
    ratioRow('Hedged p99, with 2% of replies 20x slow', 'ms', hedged.p99Ms, 'not hedged', plain.p99Ms, 1 / 3),
    ratioRow('The same, load on the server', 'calls', hedged.received, 'not hedged', plain.received, 1.1),
  ];
}
