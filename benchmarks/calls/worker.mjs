// One contender of the `calls` suite. Each loop checks its results, so that no contender is timed doing the wrong thing.
import assert from 'node:assert/strict';
import { printCostPerCall } from '../support/per-call.mjs';
import { NEVER_REACHED, resourceNames, threeRules } from './rules.mjs';

const work = async () => 1;
const fail = () => Promise.reject(new Error('down'));

async function ours(names = ['api']) {
  const { Sentinel } = await import('sentinel-flow');
  return new Sentinel({ rules: threeRules(names) });
}

async function oursOpen() {
  const sentinel = await ours();
  for (let call = 0; call < 10; call++) await sentinel.run('api', fail).catch(() => {});
  return sentinel;
}

async function limiter() {
  const { RateLimiter } = await import('limiter');
  return new RateLimiter({ tokensPerInterval: NEVER_REACHED, interval: 'second' });
}

function awaited(call) {
  return async (calls) => {
    let sum = 0;
    for (let index = 0; index < calls; index++) sum += await call(index);
    assert.equal(sum, calls);
  };
}

function rejected(call, isRefusal) {
  return async (calls) => {
    let refused = 0;
    for (let index = 0; index < calls; index++) {
      try {
        await call();
      } catch (error) {
        if (isRefusal(error)) refused++;
      }
    }
    assert.equal(refused, calls);
  };
}

function counted(call) {
  return (calls) => {
    let sum = 0;
    for (let index = 0; index < calls; index++) if (call(index)) sum++;
    assert.equal(sum, calls);
  };
}

async function inTurn(length) {
  const names = resourceNames(length);
  const sentinel = await ours(names);
  let next = 0;
  const loop = counted(() => {
    const entry = sentinel.tryEntry(names[next++ % length]);
    if (!entry.blocked) entry.exit();
    return !entry.blocked;
  });
  loop(length);
  return loop;
}

const contenders = {
  async run() {
    const sentinel = await ours();
    return awaited(() => sentinel.run('api', work));
  },
  async glued() {
    const { bulkhead, circuitBreaker, handleAll, SamplingBreaker, wrap } = await import('cockatiel');
    const breaker = new SamplingBreaker({ threshold: 0.5, duration: 1000, minimumRps: 5 });
    const policy = wrap(bulkhead(1000), circuitBreaker(handleAll, { halfOpenAfter: 3_600_000, breaker }));
    const rate = await limiter();
    return awaited(() => (rate.tryRemoveTokens(1) ? policy.execute(work) : fail()));
  },
  tryEntry: () => inTurn(1),
  manyResources: () => inTurn(10_000),
  async limiter() {
    const rate = await limiter();
    return counted(() => rate.tryRemoveTokens(1));
  },
  async refusedRun() {
    const sentinel = await oursOpen();
    return rejected(
      () => sentinel.run('api', work),
      (error) => error.kind === 'degrade',
    );
  },
  async refusedTryEntry() {
    const sentinel = await oursOpen();
    return counted(() => sentinel.tryEntry('api').kind === 'degrade');
  },
  async refusedCockatiel() {
    const { circuitBreaker, ConsecutiveBreaker, handleAll, isBrokenCircuitError } = await import('cockatiel');
    const policy = circuitBreaker(handleAll, { halfOpenAfter: 3_600_000, breaker: new ConsecutiveBreaker(5) });
    for (let call = 0; call < 10; call++) await policy.execute(fail).catch(() => {});
    return rejected(() => policy.execute(work), isBrokenCircuitError);
  },
};

await printCostPerCall(await contenders[process.argv[2]]());
