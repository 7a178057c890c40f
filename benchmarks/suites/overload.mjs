// Shedding under overload, beside no protection, toobusy-js and @fastify/under-pressure.
//
// Each guard has a Fastify server in a child process, whose route takes 2 ms of CPU, and meets rising loads. All have
// the same 50 ms budget; under-pressure also has the 0.98 utilisation limit of its README. The load is open-loop, at
// Poisson times, on loopback. Capacity is what the unprotected server gives 16 closed-loop callers in the same
// connection mode. Goodput counts 200s that come within 250 ms of when the request was due; p99 is of all 200s.
// toobusy-js swings over seconds, which is longer than a measurement, so its figures differ much from run to run.
// A full run also draws docs/goodput.svg.
import { writeFile } from 'node:fs/promises';
import { startChild } from '../../test/support/processes.ts';
import { goodputChart } from '../overload/chart.mjs';
import { closedLoop, openLoop } from '../overload/load.mjs';

export const title = 'Overload: a 2 ms CPU handler under open-loop load';

const DEADLINE_MS = 250;
const OURS = 'sentinel-flow';
const PEERS = ['toobusy-js', 'under-pressure', 'no protection'];
const LOADS = [0.8, 2, 4];
const MODES = [
  { name: 'pooled', pooled: true },
  { name: 'a connection a request', pooled: false },
];

const percent = (share) => `${(share * 100).toFixed(1)}%`;
const shareOf = (requests, test) => requests.filter(test).length / requests.length;
const isGood = ({ status, latencyMs }) => status === 200 && latencyMs <= DEADLINE_MS;
const isShed = ({ status }) => status === 503;

async function withServer(settings, measure) {
  const server = await startChild(new URL('../overload/server.mjs', import.meta.url), settings);
  try {
    return await measure(await server.request('port'), server);
  } finally {
    await server.kill();
  }
}

function p99Of(requests) {
  const latencies = requests.filter(({ status }) => status === 200).map(({ latencyMs }) => latencyMs);
  return latencies.sort((a, b) => a - b)[Math.ceil(latencies.length * 0.99) - 1];
}

/** The best window, since a capacity that noise or cold code has lowered would flatter every guard. */
function capacityOf(pooled) {
  return withServer({ guard: 'no protection' }, (port) => closedLoop({ port, pooled, windows: 8 }));
}

/** The CPU time of an empty reply from the unprotected server: the least that a refusal in HTTP can cost. */
function emptyReplyMs(pooled) {
  return withServer({ guard: 'no protection', handlerMs: 0 }, async (port, server) => {
    await closedLoop({ port, pooled, windows: 2 });
    const before = await server.request('usage');
    await closedLoop({ port, pooled, windows: 1 });
    const after = await server.request('usage');
    return (after.cpuMs - before.cpuMs) / (after.served - before.served);
  });
}

async function measureMode({ name, pooled }, timing, guards) {
  const send = (port, load) => openLoop({ port, pooled, deadlineMs: DEADLINE_MS, ...timing, ...load });
  const offer = (settings, load) => withServer(settings, (port) => send(port, load));
  const capacity = await capacityOf(pooled);
  const refusalMs = await emptyReplyMs(pooled);
  const refusalShare = (refusalMs * capacity) / 1000;
  const ceiling = (1 - 4 * refusalShare) / (1 - refusalShare);

  const goodputOf = (requests) => requests.filter(isGood).length / (timing.measureMs / 1000) / capacity;

  const lines = [];
  for (const guard of guards) {
    const points = [];
    await withServer({ guard }, async (port) => {
      for (const load of LOADS) {
        const requests = await send(port, { perSecond: load * capacity });
        points.push({ load, goodput: goodputOf(requests), p99Ms: p99Of(requests), shed: shareOf(requests, isShed) });
      }
    });
    lines.push({ name: guard, points });
  }

  const compare = (measure, load, format, target, isMet) => {
    const [ours, ...peers] = lines.map(({ points }) => points[LOADS.indexOf(load)]);
    const peer = peers.map((point, index) => `${PEERS[index]} ${format(point)}`).join(', ');
    return { measure: `${load}x, ${name}: ${measure}`, ours: format(ours), peer, target, met: isMet(ours) };
  };
  const formatP99 = ({ p99Ms }) => (p99Ms === undefined ? 'no success' : `${Math.round(p99Ms)} ms`);
  const mixed = await offer({ guard: OURS }, { perSecond: 2 * capacity, highShare: 0.2 });
  const highServed = shareOf(
    mixed.filter(({ priority }) => priority === 'high'),
    isGood,
  );
  const awaiting = await offer({ guard: OURS, waitMs: 5 }, { perSecond: 2 * capacity });
  const idle = await offer({ guard: OURS, backgroundSliceMs: 5 }, { perSecond: 40, warmUpMs: 0 });

  const rows = [
    {
      measure: `Capacity, ${name}`,
      ours: `${Math.round(capacity)} requests/s`,
      target: '>= 400, or the machine was too busy to trust what follows',
      met: capacity >= 400,
    },
    {
      measure: `4x, ${name}: estimated ceiling on goodput, at ${Math.round(refusalMs * 1000)} us for an empty reply`,
      ours: ceiling.toFixed(2),
    },
    ...[2, 4].flatMap((load) => [
      compare(
        'goodput / capacity',
        load,
        ({ goodput }) => goodput.toFixed(2),
        '>= 0.90',
        ({ goodput }) => goodput >= 0.9,
      ),
      compare('p99 of successes', load, formatP99, '< 125 ms', ({ p99Ms }) => p99Ms < 125),
    ]),
    compare(
      'shed',
      0.8,
      ({ shed }) => percent(shed),
      '<= 2%',
      ({ shed }) => shed <= 0.02,
    ),
    {
      measure: `40 requests/s beside a setImmediate loop of 5 ms slices, ${name}: shed`,
      ours: `${idle.filter(isShed).length} of ${idle.length}`,
      target: 'none',
      met: !idle.some(isShed),
    },
    {
      measure: `2x, a fifth high priority, ${name}: high priority served`,
      ours: percent(highServed),
      target: '>= 99%',
      met: highServed >= 0.99,
    },
    {
      measure: `2x, the handler awaits 5 ms first, ${name}: goodput / capacity, p99`,
      ours: `${goodputOf(awaiting).toFixed(2)}, ${formatP99({ p99Ms: p99Of(awaiting) })}`,
    },
  ];
  return { name, lines, rows };
}

export async function run({ quick }) {
  const timing = quick ? { warmUpMs: 300, measureMs: 800 } : { warmUpMs: 750, measureMs: 2500 };
  const panels = [];
  for (const mode of MODES) panels.push(await measureMode(mode, timing, quick ? [OURS] : [OURS, ...PEERS]));
  if (!quick) {
    const chart = goodputChart(`Replies within ${DEADLINE_MS} ms from a 2 ms CPU handler`, panels);
    await writeFile(new URL('../../docs/goodput.svg', import.meta.url), chart);
  }
  return panels.flatMap(({ rows }) => rows);
}
