import { passTimes, worstWindow } from '../../test/support/load.mjs';
import { percent, times, trouble } from './rig.mjs';

const LIMIT = 1000;
const OVERLOAD = 3 * LIMIT;
const EDGE_MS = 750;

/** A second over the mean time that `LIMIT` passes took. Unlike a count, it does not depend on where a run is cut. */
function use(passes) {
  const spans = passes.slice(LIMIT).map((time, index) => time - passes[index]);
  return (1000 * spans.length) / spans.reduce((sum, span) => sum + span, 0);
}

/** One call opens a fixed window, and overload begins late in it. The first two seconds are the edge. */
function overload(rig, settings, ms) {
  return rig.withFleet({ count: LIMIT, ...settings }, async ({ members, startAt, load, until }) => {
    const loading = load([
      { perSecond: 0, ms: EDGE_MS },
      { perSecond: OVERLOAD, ms },
    ]);
    await until(0);
    await members[0].request('once');
    const calls = (await loading).flat();
    const redis = await rig.scriptCalls();
    return {
      edge: worstWindow(passTimes(calls, startAt, startAt + EDGE_MS + 2000)) / LIMIT,
      steady: worstWindow(passTimes(calls, startAt + EDGE_MS + 1000)) / LIMIT,
      use: use(passTimes(calls)),
      perDecision: redis.calls / calls.length,
      micros: redis.micros / redis.calls,
    };
  });
}

const describe = (run) => `${times(run.steady)} steady, ${times(run.edge)} at an edge, ${percent(run.use)} use`;

export async function accuracyRows(rig, { quick }, delayMs) {
  const ms = quick || delayMs > 0 ? 3000 : 5000;
  const rows = [];
  for (const processes of quick ? [3] : [3, 10]) {
    const peer = delayMs === 0 ? await overload(rig, { processes, peer: true }, 3000) : undefined;
    for (const strict of [false, true]) {
      const run = await overload(rig, { processes, strict, delayMs }, ms);
      const [most, least] = strict ? [1, 0.94] : [1.02, 0.98];
      const met = Math.max(run.steady, run.edge) <= most && run.use >= least;
      rows.push({
        measure: `Worst sliding second, ${processes} processes${strict ? ', strict' : ''}${delayMs ? `, +${delayMs} ms` : ''}`,
        ours: describe(run) + trouble(run),
        ...(peer && { peer: describe(peer), target: `${most.toFixed(2)}x at ${100 * least}%`, met }),
      });
      if (strict || !peer) continue;
      rows.push({
        measure: `Redis calls a decision, ${processes} processes`,
        ours: `${run.perDecision.toFixed(3)}, of ${Math.round(run.micros)} µs each`,
        peer: `${peer.perDecision.toFixed(3)}, of ${Math.round(peer.micros)} µs each`,
        ...(processes === 3 && { target: '0.1', met: run.perDecision <= 0.1 }),
      });
    }
  }
  return rows;
}

/** Overload that follows steady traffic: tokens then come free one by one, which is the hard case for leasing. */
export async function rampRow(rig) {
  const run = await rig.withFleet({ processes: 3, count: LIMIT }, async ({ startAt, load, until }) => {
    const loading = load([
      { perSecond: LIMIT, ms: 1000 },
      { perSecond: OVERLOAD, ms: 3000 },
    ]);
    await until(1000);
    const before = await rig.scriptCalls();
    const calls = (await loading).flat();
    const perDecision = ((await rig.scriptCalls()).calls - before.calls) / (3 * OVERLOAD);
    return { worst: worstWindow(passTimes(calls)) / LIMIT, use: use(passTimes(calls, startAt)), perDecision };
  });
  return {
    measure: 'Overload after steady traffic, 3 processes',
    ours: `${times(run.worst)}, ${percent(run.use)} use, ${run.perDecision.toFixed(3)} calls a decision${trouble(run)}`,
    target: '1.02x at 98%, 0.1',
    met: run.worst <= 1.02 && run.use >= 0.98 && run.perDecision <= 0.1,
  };
}

export async function splitRows(rig) {
  const CALM_MS = 2000;
  const split = (peer) =>
    rig.withFleet({ processes: 3, count: LIMIT, peer }, async ({ startAt, load }) => {
      const phases = [
        { perSecond: 0.9 * LIMIT, ms: CALM_MS },
        { perSecond: OVERLOAD, ms: 3000 },
      ];
      const byProcess = await load(phases, [0.9, 0.09, 0.01]);
      const refused = byProcess.flat().filter(({ passed, startedAt }) => !passed && startedAt < startAt + CALM_MS);
      const late = byProcess.map((calls) => calls.filter(({ startedAt }) => startedAt > startAt + CALM_MS + 500));
      return { refused: refused.length, shares: late.map((calls) => passTimes(calls).length / calls.length) };
    });
  const [ours, peer] = [await split(false), await split(true)];
  return [
    {
      measure: 'Load split 90/9/1 at 0.9x the limit',
      ours: `${ours.refused} refused${trouble(ours)}`,
      peer: `${peer.refused} refused`,
      target: 'none',
      met: ours.refused === 0,
    },
    {
      measure: "The same split at 3x: each process's calls that pass",
      ours: ours.shares.map(percent).join(' / '),
      peer: peer.shares.map(percent).join(' / '),
      target: 'none starved (each over 16%)',
      met: ours.shares.every((share) => share > 1 / 6),
    },
  ];
}
