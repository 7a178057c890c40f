// What rule polling and membership cost Redis, without any fleet-wide limit. The members are real engines, each with
// its own coordinator and connections, but they share this process; their deadline is long for that reason. Each calls
// every one of its resources twice a second. The figures are differences in Redis's own INFO over the measured seconds.
import { setTimeout as sleep } from 'node:timers/promises';
import { Sentinel } from 'sentinel-flow';
import { RedisCoordinator } from 'sentinel-flow/redis';
import { startRedis } from '../../test/support/redis-server.ts';

export const title = 'Load on Redis from rules and membership';

const CASES = [
  { members: 10, resources: 10 },
  { members: 5, resources: 2000 },
  { members: 100, resources: 100 },
  { members: 1000, resources: 10 },
];

async function usageOf(client) {
  const info = await client.info('everything');
  const sum = (pattern) => [...info.matchAll(pattern)].reduce((total, match) => total + Number(match[1]), 0);
  return { cpu: sum(/^used_cpu_(?:sys|user):([\d.]+)/gm), scripts: sum(/^cmdstat_eval(?:sha)?:calls=(\d+)/gm) };
}

async function measure(redis, { members, resources }, seconds) {
  const options = { redis: redis.url, namespace: `load-${members}`, timeoutMs: 2000 };
  const observer = new RedisCoordinator(options);
  await observer.pushRules({ switches: [{ name: 'on', on: true }] });
  const fleet = [];
  while (fleet.length < members) {
    fleet.push(new Sentinel({ cluster: new RedisCoordinator(options) }));
    await fleet.at(-1).ready();
  }
  const traffic = setInterval(() => {
    for (const sentinel of fleet) {
      for (let index = 0; index < resources; index++) sentinel.tryEntry(`GET:/api/things/${index}`).exit();
    }
  }, 500);
  try {
    await sleep(2000);
    const before = await usageOf(redis.client);
    await sleep(seconds * 1000);
    const after = await usageOf(redis.client);
    const live = (await observer.instances()).length;
    const scripts = Math.round((after.scripts - before.scripts) / seconds);
    const share = (100 * (after.cpu - before.cpu)) / seconds;
    return {
      measure: `${members} members, ${resources} active resources each`,
      ours: `${scripts} scripts/s, ${share.toFixed(1)}% of a core; ${live} live`,
    };
  } finally {
    clearInterval(traffic);
    await Promise.all([observer, ...fleet].map((part) => part.close()));
  }
}

export async function run({ quick }) {
  const redis = await startRedis();
  const rows = [];
  try {
    for (const scale of CASES) rows.push(await measure(redis, scale, quick ? 2 : 10));
  } finally {
    await redis.stop();
  }
  return rows;
}
