import { expect } from 'chai';
import type { RetryOptions } from 'sentinel-flow';
import { AT_ONCE, httpError, never, setUp } from './helpers.js';

const retrying = (retry: RetryOptions = {}) => ({ idempotent: true, retry: { backoff: AT_ONCE, ...retry } }) as const;

describe('the retry budget', () => {
  function setUpBudget() {
    const tools = setUp();
    const { sentinel, failing, settle } = tools;
    /** How many retries these failing calls make, one after another. */
    async function retriesOf(calls: number, retry: RetryOptions = {}, { name = 'a', count = 1 } = {}) {
      const work = failing();
      for (let call = 0; call < calls; call++) await settle(sentinel.run(name, work, { ...retrying(retry), count }), 0);
      return work.times.length - calls;
    }
    return { ...tools, retriesOf };
  }

  it('allows 10% of the calls plus 10, whatever their count', async () => {
    expect(await setUpBudget().retriesOf(500)).to.equal(60);
    expect(await setUpBudget().retriesOf(100, {}, { count: 50 })).to.equal(20);
    expect(await setUpBudget().retriesOf(100, {}, { count: 0 })).to.equal(10);
  });

  it('holds for calls that fail together', async () => {
    const { sentinel, clock, failing, watch } = setUp();
    const work = failing();
    for (let call = 0; call < 500; call++) watch(sentinel.run('a', work, retrying({ backoff: () => 50 })));
    await clock.advance(1000);
    expect(work.times).to.have.length(560);
  });

  it('is earned by calls that have no retry too, for 10 s', async () => {
    const { sentinel, clock, retriesOf } = setUpBudget();
    for (let call = 0; call < 299; call++) await sentinel.run('a', () => 1);
    await clock.advance(9000);
    expect(await retriesOf(1, { attempts: 100 })).to.equal(40);
    await clock.advance(9999);
    expect(await retriesOf(1, { attempts: 100 })).to.equal(0);
    await clock.advance(1);
    expect(await retriesOf(1, { attempts: 100 })).to.equal(10);
  });

  it("is each resource's own, and can be set or lifted", async () => {
    const { retriesOf } = setUpBudget();
    expect(await retriesOf(50)).to.equal(15);
    expect(await retriesOf(50, {}, { name: 'b' })).to.equal(15);
    expect(await retriesOf(50, { budget: { ratio: 0.5, reserve: 0 } }, { name: 'c' })).to.equal(25);
    expect(await retriesOf(50, { budget: false })).to.equal(100);
  });

  it('is shared with hedges', async () => {
    const { sentinel, clock, watch, retriesOf } = setUpBudget();
    for (let call = 0; call < 50; call++) watch(sentinel.run('a', never, { idempotent: true, hedge: { afterMs: 5 } }));
    await clock.advance(10);
    expect(sentinel.stats('a').hedges).to.equal(15);
    expect(await retriesOf(1)).to.equal(0);
  });
});

describe('an error that an inner layer gave up on', () => {
  const always = retrying({ retryOn: () => true });
  const thrown = {
    'an error': () => httpError(503),
    'a frozen error': () => Object.freeze(httpError(503)),
    'a string': () => 'down',
    undefined: () => undefined,
  };

  for (const [what, error] of Object.entries(thrown)) {
    it(`is not retried further out: ${what}`, async () => {
      const { sentinel, settle, recorded } = setUp();
      const work = recorded(() => Promise.reject(error()));
      const middle = () => sentinel.run('middle', () => sentinel.run('inner', work, always), always);
      await settle(sentinel.run('outer', middle, always));
      expect(work.times).to.have.length(3);
    });
  }

  it('is found as a cause, and when the budget ran out', async () => {
    const { sentinel, failing, settle } = setUp();
    const work = failing();
    const inner = () =>
      sentinel.run('inner', work, retrying({ budget: { ratio: 0, reserve: 0 } })).catch((cause) => {
        throw new Error('wrapped', { cause });
      });
    await settle(sentinel.run('outer', inner, always));
    expect(work.times).to.have.length(1);
  });

  it('is found by the header on the error of any HTTP client', async () => {
    const { sentinel, failing, settle } = setUp();
    const work = failing(() => ({ response: { status: 503, headers: { 'sentinel-gave-up': '1' } } }));
    await settle(sentinel.run('a', work, always));
    expect(work.times).to.have.length(1);
  });

  it('is retried when the inner layer never tried again', async () => {
    const { sentinel, failing, settle } = setUp();
    const work = failing();
    await settle(sentinel.run('outer', () => sentinel.run('inner', work, { timeoutMs: 50 }), always));
    expect(work.times).to.have.length(3);
  });

  it('is retried when a later call throws the same object', async () => {
    const { sentinel, failing, settle } = setUp();
    const constant = httpError(503);
    const work = failing(() => constant);
    await settle(sentinel.run('a', work, always));
    await settle(sentinel.run('a', work, always));
    expect(work.times).to.have.length(6);
  });
});
