import { Sentinel } from 'sentinel-flow';
import { RedisCoordinator } from 'sentinel-flow/redis';
import { machineMs, offerLoad, passTimes } from '../../test/support/load.mjs';

const ENGINES = 100;
const MS = 2000;

/** Many engines in this one process, each with its own connection: Redis cannot tell them from processes. */
export async function scaleRows(rig) {
  const rows = [];
  for (const count of [1000, 10_000]) {
    const rules = { flow: [{ resource: 'api', count, clusterMode: true }] };
    const settings = { redis: rig.redis.url, namespace: `scale${count}`, expectedProcesses: ENGINES, timeoutMs: 5000 };
    const engines = Array.from(
      { length: ENGINES },
      () => new Sentinel({ rules, cluster: new RedisCoordinator(settings) }),
    );
    await Promise.all(engines.map((sentinel) => sentinel.ready()));
    const call = () => engines[Math.floor(Math.random() * ENGINES)].run('api', () => true, { fallback: () => false });
    await rig.redis.client.config('RESETSTAT');
    const calls = await offerLoad(call, machineMs(), [{ perSecond: 3 * count, ms: MS }]);
    const redis = await rig.scriptCalls();
    await Promise.all(engines.map((sentinel) => sentinel.close()));
    const [perSecond, core] = [(redis.calls * 1000) / MS, redis.micros / MS / 10];
    rows.push({
      measure: `Load on Redis: ${ENGINES} engines in one process, ${count.toLocaleString('en-US')}/s`,
      ours: `${Math.round(perSecond)} calls/s, ${core.toFixed(0)}% of a core in scripts, ${passTimes(calls).length} passed in 2 s`,
    });
  }
  return rows;
}
