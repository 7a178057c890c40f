// A Fastify server whose one route takes 2 ms of CPU, behind one of the guards.
import underPressure from '@fastify/under-pressure';
import Fastify from 'fastify';
import { Sentinel } from 'sentinel-flow';
import { guardFastify } from 'sentinel-flow/fastify';
import { serve, settings } from '../../test/support/serve.mjs';

const BUDGET_MS = 50;

function spin(ms) {
  for (const end = performance.now() + ms; performance.now() < end;);
}

const guards = {
  'no protection'() {},

  async 'sentinel-flow'(app) {
    const sentinel = new Sentinel({ rules: { system: [{ maxEventLoopDelayMs: BUDGET_MS }] } });
    await app.register(guardFastify, { sentinel, priority: (request) => request.headers['x-priority'] });
  },

  async 'toobusy-js'(app) {
    // Importing it starts its timer.
    const { default: toobusy } = await import('toobusy-js');
    toobusy.maxLag(BUDGET_MS);
    app.addHook('onRequest', (_request, reply, done) => (toobusy() ? void reply.code(503).send('busy') : done()));
  },

  async 'under-pressure'(app) {
    await app.register(underPressure, { maxEventLoopDelay: BUDGET_MS, maxEventLoopUtilization: 0.98 });
  },
};

function backgroundJob() {
  spin(settings.backgroundSliceMs);
  setImmediate(backgroundJob);
}

let served = 0;
const app = Fastify();
await guards[settings.guard](app);
function answer(reply) {
  spin(settings.handlerMs ?? 2);
  served++;
  reply.send('ok');
}
app.get('/', (_request, reply) => {
  if (settings.waitMs) setTimeout(answer, settings.waitMs, reply);
  else answer(reply);
});
await app.listen({ host: '127.0.0.1', port: 0 });
if (settings.backgroundSliceMs) backgroundJob();
serve({
  port: () => app.server.address().port,
  usage() {
    const { user, system } = process.cpuUsage();
    return { served, cpuMs: (user + system) / 1000 };
  },
});
