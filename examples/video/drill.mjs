// `npm run drill`: two processes of service.mjs under traffic, while PostgreSQL stops and one of them is killed.
// Exits with 1 if a promise is broken.
import { fork } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pg from 'pg';
import { eventually } from '../../test/support/eventually.ts';
import { startRedis } from '../../test/support/redis-server.ts';
import { startPostgres } from './postgres.mjs';
import { Traffic } from './traffic.mjs';

const PHASE_MS = 2500;
const CACHE = 'sentinel:v1:video:{cache:videos}';
const QUEUE = 'sentinel:v1:video:{queue:videos%3awrite}';

const step = (text) => console.log(`${(performance.now() / 1000).toFixed(1).padStart(5)} s  ${text}`);
// Through `exit`, so that PostgreSQL is stopped too.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => process.exit(1));
setTimeout(() => {
  step('FAILED: the drill did not end in time');
  process.exit(1);
}, 55_000).unref();

const [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);

async function query(sql) {
  const client = new pg.Client(postgres.url);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

function startService() {
  const env = { ...process.env, DATABASE_URL: postgres.url, REDIS_URL: redis.url, PORT: '0', LEASE_MS: '3000' };
  const child = fork(new URL('service.mjs', import.meta.url), { env, execArgv: [] });
  return new Promise((resolve, reject) => {
    child.once('message', ({ port }) => resolve({ child, port }));
    child.once('exit', () => reject(new Error('The service did not start')));
  });
}

const queued = () => redis.client.xlen(`${QUEUE}:jobs`);

await query(readFileSync(new URL('schema.sql', import.meta.url), 'utf8'));
const services = await Promise.all([startService(), startService()]);
const traffic = new Traffic(services);
step('PostgreSQL, Redis and two services are up; traffic starts');
await sleep(PHASE_MS);
await postgres.stop();
step('PostgreSQL is stopped');
await sleep(PHASE_MS);
services[0].child.kill('SIGKILL');
step('One service is killed with -9');
await sleep(PHASE_MS);
const backlog = await queued();
await postgres.start();
step(`PostgreSQL is back, with ${backlog} writes queued`);
await sleep(PHASE_MS);
await traffic.stop();
// A queue that does not drain shows in the report.
await eventually(async () => (await queued()) === 0, { timeoutMs: 25_000 }).catch(() => {});
const left = (await queued()) + (await redis.client.xlen(`${QUEUE}:dead`));
step(`Traffic has stopped, with ${left} writes queued`);

// Both stores are read directly, not through the code under test.
const rows = new Map((await query('SELECT id, policy, version FROM videos')).map((row) => [row.id, row]));
const cached = Object.entries(await redis.client.hgetall(`${CACHE}:entries`));

const lost = [...traffic.videos].filter(([id, { acknowledged, inDoubt }]) => {
  if (!acknowledged) return false;
  const row = rows.get(id);
  if (!row || Number(row.version) < acknowledged.version) return true;
  const allowed = Number(row.version) === acknowledged.version ? [acknowledged.policy] : inDoubt;
  return !allowed.some((policy) => isDeepStrictEqual(policy, row.policy));
});
const unequal = cached.filter(([id, entry]) => {
  const [, version, state, value] = /^(\d+) (\w+) (.*)$/s.exec(entry);
  const row = rows.get(id) ?? { version: '0', policy: null };
  return state === 'pinned' || version !== row.version || !isDeepStrictEqual(JSON.parse(value || 'null'), row.policy);
});

const { reads, writes } = traffic;
const report = [
  [
    'The outage was felt',
    reads.degraded > 0 && reads.lastResort > 0 && writes.degraded > 0 && backlog > 0,
    `${reads.degraded} degraded reads, ${reads.lastResort} of them by last resort; ${writes.degraded} degraded writes`,
  ],
  ['Every read answered', reads.unanswered === 0, `${reads.sent - reads.unanswered} of ${reads.sent}`],
  ['No read went back in time', reads.backInTime === 0, `${reads.backInTime} did`],
  ['The deny list held', reads.denyListIgnored === 0, `${reads.denyListIgnored} banned plays`],
  ['No write refused', writes.refused === 0, `${writes.refused} refused, ${writes.cutOff} cut off by the kill`],
  [
    'No acknowledged write lost',
    lost.length === 0,
    `${writes.acknowledged} acknowledged, ${lost.length} videos behind`,
  ],
  ['The queue drained', left === 0, `${left} jobs left`],
  [
    'Database and cache equal',
    cached.length > 0 && unequal.length === 0,
    `${unequal.length} of ${cached.length} entries differ`,
  ],
];
console.log();
for (const [promise, kept, figures] of report)
  console.log(`${kept ? 'ok    ' : 'BROKEN'}  ${promise.padEnd(28)}${figures}`);

services[1].child.kill('SIGKILL');
await Promise.all([postgres.stop(), redis.stop()]);
process.exitCode = report.every(([, kept]) => kept) ? 0 : 1;
