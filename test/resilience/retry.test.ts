import { expect } from 'chai';
import { BlockedError, isTransient, TimeoutError, type RetryOptions, type SentinelOptions } from 'sentinel-flow';
import { AT_ONCE, httpError, setUp } from './helpers.js';

const coded = (code: string) => Object.assign(new Error(code), { code });

/** The waits between the attempts of work that always fails. */
async function waitsOf(retry: RetryOptions, options: SentinelOptions = {}, error?: () => unknown) {
  const { sentinel, failing, settle } = setUp(options);
  const work = failing(error);
  await settle(sentinel.run('a', work, { idempotent: true, retry }), 1e9);
  return work.times.slice(1).map((time, index) => Math.round((time - work.times[index]!) * 100) / 100);
}

describe('retry', () => {
  it('is off by default: one attempt, and the error as it was', async () => {
    const { sentinel, failing, settle } = setUp();
    const thrown = httpError(503);
    const work = failing(() => thrown);
    expect((await settle(sentinel.run('a', work, { idempotent: true, timeoutMs: 10 }))).error).to.equal(thrown);
    expect(work.times).to.eql([0]);
  });

  it('numbers the attempts, counts each as a call, and throws the last error', async () => {
    const { sentinel, recorded, settle } = setUp();
    const work = recorded(({ attempt }) => {
      throw httpError(501 + attempt);
    });
    expect((await settle(sentinel.run('a', work, { idempotent: true, retry: {} }))).error.status).to.equal(504);
    expect(sentinel.stats('a').total).to.include({ pass: 3, exception: 3 });
    expect(sentinel.stats('a').retries).to.equal(2);
  });

  it('takes timeouts, connection errors and six statuses as transient, and nothing else', () => {
    const loop = new Error('loop');
    loop.cause = loop;
    const transient = [
      ...[408, 429, 500, 502, 503, 504].map((status) => httpError(status)),
      new TimeoutError('a', 'timeout', 1),
      new DOMException('slow', 'TimeoutError'),
      coded('ECONNRESET'),
      new TypeError('fetch failed', { cause: new AggregateError([coded('ECONNREFUSED')]) }),
      { statusCode: 503 },
      { response: { status: 502 } },
      new Response(null, { status: 503 }),
    ];
    const lasting = [
      ...[400, 401, 403, 404, 501].map((status) => httpError(status)),
      Object.assign(httpError(404), { cause: coded('ECONNRESET') }),
      Object.assign(coded('SENTINEL_BLOCKED'), { status: 429 }),
      new DOMException('stop', 'AbortError'),
      coded('ENOTFOUND'),
      loop,
      'text',
      null,
    ];
    expect(transient.filter((error) => !isTransient(error))).to.eql([]);
    expect(lasting.filter(isTransient)).to.eql([]);
  });

  it('lets retryOn decide, and takes its throw as a no', async () => {
    expect(await waitsOf({}, {}, () => httpError(404))).to.have.length(0);
    expect(await waitsOf({ retryOn: () => true }, {}, () => httpError(404))).to.have.length(2);
    expect(await waitsOf({ retryOn: () => false })).to.have.length(0);
    const { sentinel, failing, settle, warnings } = setUp();
    const retry = { retryOn: (error: any) => error.no.such.field };
    expect((await settle(sentinel.run('a', failing(), { idempotent: true, retry }))).error.status).to.equal(503);
    expect(warnings).to.eql(['retryOnThrew']);
  });

  it('never retries a nested block', async () => {
    const { sentinel, recorded, settle } = setUp({ rules: { flow: [{ resource: 'inner', count: 0 }] } });
    const work = recorded(() => sentinel.run('inner', () => 1));
    const { error } = await settle(sentinel.run('a', work, { idempotent: true, retry: { retryOn: () => true } }));
    expect(error).to.be.instanceOf(BlockedError);
    expect(work.times).to.eql([0]);
  });

  it('stops waiting at an abort', async () => {
    const { sentinel, clock, failing, settle, watch } = setUp();
    const controller = new AbortController();
    const retry = { backoff: () => 1000 };
    const seen = watch(sentinel.run('a', failing(), { idempotent: true, retry, signal: controller.signal }));
    await clock.advance(10);
    controller.abort('enough');
    expect(clock.pendingTimers).to.equal(0);
    await settle(Promise.resolve());
    expect(seen).to.eql({ error: 'enough', at: 10 });
  });

  describe('backoff', () => {
    const random = () => 0.25;

    it('doubles from baseMs up to maxMs', async () => {
      const backoff = { kind: 'exponential', baseMs: 100, maxMs: 500, jitter: 0 } as const;
      expect(await waitsOf({ attempts: 6, backoff })).to.eql([100, 200, 400, 500, 500]);
    });

    it('has full jitter by default, or the share given', async () => {
      expect(await waitsOf({}, { random })).to.eql([75, 150]);
      expect(await waitsOf({ backoff: { baseMs: 800, jitter: 0.5 } }, { random })).to.eql([700, 1400]);
    });

    it('is fixed, or random between baseMs and maxMs', async () => {
      expect(await waitsOf({ backoff: { kind: 'fixed', baseMs: 70 } }, { random })).to.eql([70, 70]);
      expect(await waitsOf({ backoff: { kind: 'random', baseMs: 100, maxMs: 500 } }, { random })).to.eql([200, 200]);
      expect(await waitsOf({ backoff: { kind: 'random', baseMs: 100 } }, { random })).to.eql([125, 125]);
    });

    it('follows the classic schedule, written as a function', async () => {
      const backoff = (attempt: number) => (attempt === 1 ? 0 : 500 * 2 ** (attempt - 2));
      expect(await waitsOf({ attempts: 7, backoff })).to.eql([0, 500, 1000, 2000, 4000, 8000]);
    });

    for (const [baseMs, jitter] of [
      [2000, 0],
      [2000, 1],
      [0, 0],
    ]) {
      it(`stays within its cap over 2,000 attempts from ${baseMs} ms, with jitter ${jitter}`, async () => {
        const waits = await waitsOf(
          { attempts: 2001, budget: false, backoff: { baseMs, maxMs: 300_000, jitter } },
          { random },
        );
        expect(waits).to.have.length(2000);
        expect(waits.filter((wait) => !(wait >= 0 && wait <= 300_000))).to.eql([]);
      });
    }

    it('does not start a wait that would pass the deadline', async () => {
      const { sentinel, failing, settle } = setUp();
      const retry = { attempts: 9, backoff: () => 400 };
      const { error, at } = await settle(sentinel.run('a', failing(), { deadlineMs: 1000, idempotent: true, retry }));
      expect([error.status, at]).to.eql([503, 800]);
    });
  });

  describe('Retry-After', () => {
    const waitFor = (headers: object, backoff: RetryOptions['backoff'] = { kind: 'fixed', baseMs: 10 }) =>
      waitsOf({ attempts: 2, backoff }, {}, () => new Error('wrapped', { cause: httpError(429, headers) }));

    it('is waited out, in seconds or as any form of HTTP date', async () => {
      expect(await waitFor({ 'Retry-After': '2' })).to.eql([2000]);
      expect(await waitFor(new Headers({ 'retry-after': '2' }))).to.eql([2000]);
      for (const date of [
        'Fri, 15 Jan 2027 08:00:03 GMT',
        'Friday, 15-Jan-27 08:00:03 GMT',
        'Fri Jan 15 08:00:03 2027',
      ]) {
        expect(await waitFor({ 'retry-after': date }), date).to.eql([3000]);
      }
    });

    it("measures a date on the server's clock", async () => {
      const headers = { date: 'Mon, 01 Jan 2001 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2001 00:00:04 GMT' };
      expect(await waitFor(headers)).to.eql([4000]);
    });

    it('waits no longer than the date because of a stale Date header, and no shorter for a later one', async () => {
      for (const date of ['Fri, 15 Jan 2027 07:59:59 GMT', 'Sat, 15 Jan 2028 08:00:00 GMT']) {
        expect(await waitFor({ date, 'retry-after': 'Fri, 15 Jan 2027 08:00:03 GMT' }), date).to.eql([3000]);
      }
    });

    it('leaves the backoff alone when it is shorter, past or unreadable', async () => {
      for (const value of ['0', '-5', '', 'soon', 'Monday', 'Mon, 01 Jan 2001 00:00:00 GMT']) {
        expect(await waitFor({ 'retry-after': value }), value).to.eql([10]);
      }
    });

    it('stops the retries when it passes the longest backoff', async () => {
      expect(await waitFor({ 'retry-after': '2' }, { maxMs: 1999 })).to.eql([]);
      expect(await waitFor({ 'retry-after': '31' }, () => 0)).to.eql([]);
      expect(await waitFor({ 'retry-after': '9'.repeat(400) }, AT_ONCE)).to.eql([]);
    });
  });
});
