// One contender in the cost of a call with a timeout.
import assert from 'node:assert/strict';
import { printCostPerCall } from '../support/per-call.mjs';

const work = async () => 1;

const contenders = {
  async ours() {
    const { Sentinel } = await import('sentinel-flow');
    const breaker = {
      resource: 'api',
      grade: 'errorRatio',
      count: 0.5,
      statIntervalMs: 10_000,
      sampleCount: 10,
      timeWindow: 30,
    };
    const sentinel = new Sentinel({ rules: { degrade: [breaker] } });
    return () => sentinel.run('api', work, { timeoutMs: 1000, idempotent: true, retry: { attempts: 3 } });
  },
  async opossum() {
    const { default: CircuitBreaker } = await import('opossum');
    const breaker = new CircuitBreaker(work, { timeout: 1000 });
    return () => breaker.fire();
  },
};

const call = await contenders[process.argv[2]]();
await printCostPerCall(async (calls) => {
  let sum = 0;
  for (let index = 0; index < calls; index++) sum += await call();
  assert.equal(sum, calls);
});
