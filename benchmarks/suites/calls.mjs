// The cost of one call, on the real clock, under limits that it never reaches. The work is an async function that
// returns at once, and its cost is included on both sides.
import { compare, ratioRow } from '../support/rounds.mjs';

export const title = 'One call';

const CONTENDERS = [
  'run',
  'glued',
  'tryEntry',
  'limiter',
  'manyResources',
  'refusedRun',
  'refusedTryEntry',
  'refusedCockatiel',
];

export async function run({ quick }) {
  const cost = await compare(new URL('../calls/worker.mjs', import.meta.url), CONTENDERS, quick ? 1 : 7);
  const glued = '`limiter` + cockatiel';
  const time = (measure, ours, peerName, peer, atMost) => ratioRow(measure, 'ns', ours.ns, peerName, peer.ns, atMost);
  return [
    time('`run` with a QPS rule, a concurrency rule and a breaker', cost.run, glued, cost.glued, 0.5),
    ratioRow('The same, allocated', 'B', cost.run.bytes, glued, cost.glued.bytes, 0.33),
    time('`tryEntry` + `exit`, same rules', cost.tryEntry, '`limiter` alone', cost.limiter, 1.5),
    time('Refusal by an open breaker, thrown', cost.refusedRun, 'cockatiel', cost.refusedCockatiel, 1 / 3),
    time('The same through `tryEntry`', cost.refusedTryEntry, 'cockatiel', cost.refusedCockatiel, 1 / 20),
    time('`tryEntry` + `exit`, 10,000 resources in turn', cost.manyResources, 'one resource', cost.tryEntry, 8),
  ];
}
