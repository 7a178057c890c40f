// "May this video play?", answered with or without the database.
//
//   DATABASE_URL=postgres://... REDIS_URL=redis://... PORT=8080 node examples/video/service.mjs
//
//   GET    /videos/:id/play    { play, revision, degraded, source }
//   PUT    /videos/:id         body { "playable": true, "revision": 1 }
//   DELETE /videos/:id
//
// Apply schema.sql first. drill.mjs sets all of this up by itself.
import express from 'express';
import pg from 'pg';
import { BlockedError, Sentinel } from 'sentinel-flow';
import { DegradableStore } from 'sentinel-flow/continuity';
import { RedisCacheStore, RedisCoordinator, RedisQueueStore } from 'sentinel-flow/redis';

const { DATABASE_URL, REDIS_URL, PORT = '8080', LEASE_MS = '15000' } = process.env;
if (!DATABASE_URL || !REDIS_URL) {
  console.error('Set DATABASE_URL and REDIS_URL, or run `npm run drill`.');
  process.exit(2);
}

// Shipped with the service, so that it needs no store: what must not play even when nothing else is known.
const DENY_LIST = new Set(['banned']);

const redis = { redis: REDIS_URL, namespace: 'video' };
const breaker = { grade: 'errorRatio', count: 0.5, minRequestAmount: 5, timeWindow: 1 };
const sentinel = new Sentinel({
  cluster: new RedisCoordinator(redis),
  rules: {
    degrade: [
      { resource: 'videos:read', ...breaker },
      { resource: 'videos:write', ...breaker },
    ],
    // Replay passes this limit too, so a backlog cannot flatten a database that has just come back.
    flow: [{ resource: 'videos:write', count: 500 }],
  },
});

const pool = new pg.Pool({ connectionString: DATABASE_URL, connectionTimeoutMillis: 2000, query_timeout: 2000 });
// An idle connection dies with the database. The next query reports it.
pool.on('error', () => {});

async function save(id, policy, version) {
  const { rowCount } = await pool.query(
    `INSERT INTO videos (id, policy, version) VALUES ($1, $2, $3)
     ON CONFLICT (id) DO UPDATE SET policy = excluded.policy, version = excluded.version
     WHERE videos.version < excluded.version`,
    [id, policy, version],
  );
  return rowCount > 0;
}

const videos = new DegradableStore(sentinel, 'videos', {
  read: async (id) => (await pool.query('SELECT policy AS value, version FROM videos WHERE id = $1', [id])).rows[0],
  write: (id, policy, version) => save(id, JSON.stringify(policy), version),
  remove: (id, version) => save(id, null, version),
  lastResort: (id) => ({ playable: !DENY_LIST.has(id) }),
  // PostgreSQL's classes 22 and 23 are bad data, which no retry mends.
  isFailure: (error) => !/^2[23]/.test(error.code),
  switch: 'videos.withoutDatabase',
  cache: new RedisCacheStore(redis),
  queue: { store: new RedisQueueStore({ ...redis, leaseMs: Number(LEASE_MS) }) },
});

const app = express();

app.get('/videos/:id/play', async (request, response) => {
  const { value, degraded, source } = await videos.get(request.params.id);
  response.json({ play: value?.playable ?? false, revision: value?.revision, degraded, source });
});

app.put('/videos/:id', express.json(), async (request, response) => {
  const { playable, revision } = request.body ?? {};
  if (typeof playable !== 'boolean') throw new TypeError('playable must be true or false');
  response.json(await videos.set(request.params.id, { playable, revision }));
});

app.delete('/videos/:id', async (request, response) => {
  response.json(await videos.delete(request.params.id));
});

app.use((error, _request, response, _next) => {
  const status = error instanceof BlockedError ? 429 : error instanceof TypeError ? 400 : (error.status ?? 503);
  response.status(status).json({ error: error.message });
});

await sentinel.ready();
const server = app.listen(Number(PORT), '127.0.0.1', (error) => {
  if (error) throw error;
  const { port } = server.address();
  if (process.send) process.send({ port });
  else console.log(`Listening on http://127.0.0.1:${port}`);
});

async function stop() {
  server.close();
  await videos.close();
  await Promise.all([sentinel.close(), pool.end()]);
}
process.once('SIGTERM', stop).once('disconnect', () => process.exit());
