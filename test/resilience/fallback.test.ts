import { expect } from 'chai';
import { BlockedError, TimeoutError, type SentinelEvents } from 'sentinel-flow';
import { httpError, never, setUp } from './helpers.js';

describe('fallback', () => {
  it('stands in for a block, a timeout and a failure, and reports each cause', async () => {
    const { sentinel, failing, settle } = setUp({ rules: { flow: [{ resource: 'shut', count: 0 }] } });
    const events: SentinelEvents['fallback'][] = [];
    sentinel.on('fallback', (event) => events.push(event));
    const fallback = (error: unknown) => error;
    const values = [
      (await settle(sentinel.run('shut', never, { fallback }))).value,
      (await settle(sentinel.run('a', never, { fallback, timeoutMs: 5 }))).value,
      (await settle(sentinel.run('a', failing(), { fallback }))).value,
    ];
    expect(values.map((value) => value!.constructor)).to.eql([BlockedError, TimeoutError, Error]);
    expect(events.map(({ cause }) => cause)).to.have.ordered.members(values);
    expect(events.map(({ resource }) => resource)).to.eql(['shut', 'a', 'a']);
    expect(sentinel.stats('a').fallbacks).to.equal(2);
  });

  it('leaves alone an error that isFailure excuses, and passes on its own', async () => {
    const { sentinel, failing, settle } = setUp();
    const options = { isFailure: (error: any) => error.status !== 404, fallback: () => Promise.reject('no spare') };
    const missing = failing(() => httpError(404));
    expect((await settle(sentinel.run('a', missing, options))).error.status).to.equal(404);
    expect((await settle(sentinel.run('a', failing(), options))).error).to.equal('no spare');
  });

  it('comes after retries, and at once when the breaker is open', async () => {
    const breaker = { resource: 'a', grade: 'errorCount', count: 5, timeWindow: 10 };
    const { sentinel, recorded, settle } = setUp({ rules: { degrade: [breaker] } });
    const work = recorded(({ attempt }) => (attempt < 3 ? Promise.reject(httpError(503)) : 'real'));
    const options = { idempotent: true, retry: { retryOn: () => true }, fallback: () => 'spare' } as const;
    expect((await settle(sentinel.run('a', work, options), 1000)).value).to.equal('real');
    expect([work.times.length, sentinel.stats('a').fallbacks]).to.eql([3, 0]);

    sentinel.loadRules({ degrade: [{ ...breaker, force: 'open' }] });
    expect(await settle(sentinel.run('a', work, options))).to.eql({ value: 'spare', at: 1000 });
    expect([work.times.length, sentinel.stats('a').fallbacks]).to.eql([3, 1]);
  });
});

describe('a bad option of run', () => {
  const idempotent = true;
  const cases: [object, string][] = [
    [{ retry: {} }, 'needs idempotent: true'],
    [{ idempotent: false, hedge: { afterMs: 1 } }, 'needs idempotent: true'],
    [{ idempotent, retry: {}, hedge: { afterMs: 1 } }, 'not both'],
    [{ idempotent: 'yes' }, 'idempotent must be'],
    [{ timeout: 5 }, '"timeout"'],
    [{ timeoutMs: 0 }, 'timeoutMs must be'],
    [{ timeoutMs: NaN }, 'timeoutMs must be'],
    [{ timeoutMs: 5, count: -1 }, 'count must be'],
    [{ deadlineMs: '5' }, 'deadlineMs must be'],
    [{ maxOverrunMs: Infinity }, 'maxOverrunMs must be'],
    [{ idempotent, retry: 3 }, 'retry must be'],
    [{ idempotent, retry: { attempts: 0 } }, 'retry.attempts must be'],
    [{ idempotent, retry: { retries: 2 } }, '"retries"'],
    [{ idempotent, retry: { retryOn: [503] } }, 'retry.retryOn must be'],
    [{ idempotent, retry: { backoff: { kind: 'linear' } } }, 'retry.backoff.kind must be'],
    [{ idempotent, retry: { backoff: { jitter: 2 } } }, 'retry.backoff.jitter must be'],
    [{ idempotent, retry: { backoff: () => NaN } }, 'result of retry.backoff must be'],
    [{ idempotent, retry: { budget: { ratio: 10 } } }, 'retry.budget.ratio must be'],
    [{ idempotent, hedge: {} }, 'hedge.afterMs must be'],
    [{ idempotent, hedge: { afterMs: 1, attempts: 1 } }, 'hedge.attempts must be'],
  ];

  for (const [options, message] of cases) {
    it(`is a TypeError that no fallback hides: ${JSON.stringify(options)}`, async () => {
      const { sentinel, failing, settle } = setUp();
      const { error } = await settle(sentinel.run('a', failing(), { ...options, fallback: () => 'spare' }));
      expect(error).to.be.instanceOf(TypeError);
      expect(error.message).to.include(message);
      expect(sentinel.stats('a').concurrency).to.equal(0);
    });
  }
});
