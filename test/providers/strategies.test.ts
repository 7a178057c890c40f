import { getEventListeners } from 'node:events';
import { expect } from 'chai';
import { BlockedError, TimeoutError } from 'sentinel-flow';
import { BroadcastError, NoProviderError } from 'sentinel-flow/providers';
import { FAILOVER, FORKING, hang, refused, rejection, setup } from './setup.js';

const closed = (id: string) => ({ flow: [{ resource: `stock:${id}`, count: 0 }] });

describe('ProviderPool strategies', () => {
  describe('failfast', () => {
    it('is the default: one attempt, and the error as it was', async () => {
      const { pool, sentinel } = setup(['a', 'b']);
      const error = refused('a');
      expect(await rejection(pool.call(() => Promise.reject(error)))).to.equal(error);
      expect(sentinel.stats('stock:a')).to.include({ pass: 1, exception: 1 });
      expect(sentinel.stats('stock:b').pass).to.equal(0);
    });

    it('passes over a provider whose rules refuse, since no work ran', async () => {
      const { pool, ask } = setup(['a', 'b'], { rules: closed('a') });
      expect(await pool.call(ask)).to.equal('b');
    });

    it('does not run the work again after a block from inside it', async () => {
      const { pool, sentinel, asked, ask } = setup(['a', 'b'], { rules: closed('inner') });
      const error = await rejection(
        pool.call((id) => sentinel.run('stock:inner', () => {}, { args: [ask(id)] }), FAILOVER),
      );
      expect(error).to.include({ kind: 'flow', resource: 'stock:inner' });
      expect(asked).to.eql(['a']);
    });
  });

  describe('failover', () => {
    it('tries each provider at most once, up to the cap, and throws the last error', async () => {
      const { pool, down, ask, asked } = setup(['a', 'b', 'c', 'd']);
      for (const id of 'abcd') down.add(id);
      expect((await rejection(pool.call(ask, FAILOVER))).message).to.equal('c is down');
      await rejection(pool.call(ask, { ...FAILOVER, attempts: 9 }));
      expect(asked.join('')).to.equal('abcabcd');
    });

    it('spends no attempt on a blocked provider, and numbers those it makes', async () => {
      const { pool, down, ask } = setup(['a', 'b', 'c'], { rules: closed('a') });
      down.add('b');
      const answer = await pool.call(
        (id, { provider, attempt, entry }) => [ask(id), provider, attempt, entry.resource],
        { ...FAILOVER, attempts: 2 },
      );
      expect(answer).to.eql(['c', 'c', 2, 'stock:c']);
    });

    it('stops at a 404, and at what isFailure or retryOn turn down', async () => {
      for (const [error, options] of [
        [new Error('wrapped', { cause: { status: 404 } }), {}],
        [refused('a'), { isFailure: () => false }],
        [refused('a'), { retryOn: () => false }],
      ] as const) {
        const { pool, ask, asked } = setup(['a', 'b']);
        expect(
          await rejection(pool.call((id) => ask(id) && Promise.reject(error), { ...FAILOVER, ...options })),
        ).to.equal(error);
        expect(asked).to.eql(['a']);
      }
    });

    it('moves on after timeoutMs, and stops at deadlineMs', async () => {
      const { pool, clock, ask, asked } = setup(['a', 'b', 'c'], { failSilent: { failures: 1 } });
      const call = rejection(pool.call((id) => ask(id) && hang(), { ...FAILOVER, timeoutMs: 100, deadlineMs: 150 }));
      await clock.advance(150);
      expect(await call).to.be.instanceOf(TimeoutError);
      expect(pool.status().map(({ state }) => state)).to.eql(['silent', 'usable', 'usable']);
      expect(asked).to.eql(['a', 'b']);
    });

    it('moves on after a deadline that the work set for itself', async () => {
      const { pool, sentinel, clock } = setup(['a', 'b', 'c'], { failSilent: { failures: 1 } });
      const call = pool.call((id) => (id === 'c' ? id : sentinel.run('query', hang, { deadlineMs: 10 })), FAILOVER);
      expect((await Promise.all([call, clock.advance(20)]))[0]).to.equal('c');
      expect(pool.status().map(({ state }) => state)).to.eql(['silent', 'silent', 'usable']);
    });

    it('blames every provider that had the whole deadline', async () => {
      const { pool, clock } = setup(['a', 'b', 'c'], { failSilent: { failures: 1 } });
      const call = pool.call((id) => (id === 'a' ? id : hang()), { strategy: 'broadcast', deadlineMs: 10 });
      await Promise.all([rejection(call), clock.advance(10)]);
      expect(pool.status().map(({ state }) => state)).to.eql(['usable', 'silent', 'silent']);
    });

    it('stops at the deadline of its parent', async () => {
      const { pool, sentinel, clock, ask, asked } = setup(['a', 'b']);
      let inner: Promise<unknown> | undefined;
      const outer = sentinel.run(
        'page',
        ({ entry }) => (inner = pool.call((id) => ask(id) && hang(), { ...FAILOVER, parent: entry })),
        { deadlineMs: 100 },
      );
      await Promise.all([rejection(outer), clock.advance(100)]);
      expect(await rejection(inner!)).to.be.instanceOf(TimeoutError);
      expect(sentinel.stats('stock:b').timeouts).to.equal(0);
      expect(asked).to.eql(['a']);
    });

    it('is held back by neither the retry budget nor the gave-up mark', async () => {
      const { pool, sentinel, down, ask } = setup(['a', 'b'], { failSilent: { failures: 1000 } });
      down.add('a');
      const exhausted = (id: string) =>
        sentinel.run('inner', () => ask(id), { idempotent: true, retry: { attempts: 1 } });
      for (let call = 0; call < 50; call++) expect(await pool.call(exhausted, FAILOVER)).to.equal('b');
    });

    it('is not repeated by an outer retry once it has given up', async () => {
      const { pool, sentinel, clock, down, ask, asked } = setup(['a', 'b']);
      down.add('a').add('b');
      const call = sentinel.run('page', () => pool.call(ask, FAILOVER), { idempotent: true, retry: { attempts: 3 } });
      await Promise.all([rejection(call), clock.advance(60_000)]);
      expect(asked).to.eql(['a', 'b']);
    });

    it('lets a drill on one provider fail over', async () => {
      const faults = [{ resource: 'stock:a', errorRatio: 1, expiresAt: 1_800_000_060_000 }];
      const { pool, ask } = setup(['a', 'b'], { rules: { faults }, allowFaults: true });
      expect(await pool.call(ask, FAILOVER)).to.equal('b');
    });
  });

  describe('forking', () => {
    it('takes the first success, aborts the losers only, and counts no failure', async () => {
      const { pool, sentinel, clock } = setup(['a', 'b', 'c', 'd']);
      const signals: Record<string, AbortSignal> = {};
      const winner = await pool.call(
        (id, { signal }) => {
          signals[id] = signal;
          if (id === 'a') throw refused(id);
          return id === 'c' ? id : new Promise((_, reject) => signal.addEventListener('abort', reject));
        },
        { ...FORKING, attempts: 3 },
      );
      await clock.advance(0);
      expect(winner).to.equal('c');
      expect(signals).to.have.keys('a', 'b', 'c');
      expect([signals.b!.aborted, signals.c!.aborted]).to.eql([true, false]);
      expect(sentinel.stats('stock:b')).to.include({ exception: 0, concurrency: 0 });
    });

    it('replaces a blocked fork, and fails only when all have', async () => {
      const { pool, down, ask, asked } = setup(['a', 'b', 'c', 'd'], { rules: closed('a') });
      down.add('b').add('c');
      expect(await rejection(pool.call(ask, FORKING))).to.include({ code: 'ECONNREFUSED' });
      expect(asked).to.eql(['b', 'c']);
    });

    it('forks to neither a standby nor another group while a primary is usable', async () => {
      const { pool, ask, asked } = setup(['a', { id: 's', standby: true }, { id: 'x', tag: 'other' }]);
      await pool.call(ask, { ...FORKING, borrowFrom: ['other'] });
      expect(asked).to.eql(['a']);
    });
  });

  describe('broadcast', () => {
    it('gives every result, leaving out standbys, other groups and providers out of service', async () => {
      const { pool, ask } = setup([
        'a',
        'b',
        { id: 's', standby: true },
        { id: 'x', tag: 'other' },
        { id: 'n', ready: false },
      ]);
      expect(await pool.call(ask, { strategy: 'broadcast' })).to.eql(['a', 'b']);
    });

    it('names those that failed, were blocked or are silent', async () => {
      const { pool, down, ask, asked } = setup(['a', 'b', 'c', 'd'], {
        rules: closed('c'),
        failSilent: { failures: 1 },
      });
      down.add('a').add('b');
      await rejection(pool.call(ask));
      const error = await rejection(pool.call(ask, { strategy: 'broadcast' }));
      expect(error).to.be.instanceOf(BroadcastError);
      expect(error.message).to.match(/3 of 4[^]*"a".*silent.*\n.*"b": b is down\n.*"c".*flow rule/);
      expect(error.failures.map(({ id }: any) => id)).to.eql(['a', 'b', 'c']);
      expect(error.succeeded).to.eql(['d']);
      expect(asked).to.eql(['a', 'b', 'd']);
    });

    it('does not take an empty pool for a success', async () => {
      const { pool, ask } = setup([]);
      expect(await rejection(pool.call(ask, { strategy: 'broadcast' }))).to.be.instanceOf(NoProviderError);
    });
  });

  for (const strategy of ['failfast', 'failover', 'forking', 'broadcast']) {
    const options: any = { strategy, idempotent: true };

    it(`${strategy} ends on the caller's abort, with no fallback, blame or listener left`, async () => {
      const { pool, clock, stateOf } = setup(['a', 'b', 'c'], { failSilent: { failures: 1 } });
      const controller = new AbortController();
      const { signal } = controller;
      await pool.call((id) => id, { ...options, signal, timeoutMs: 1000 });
      await clock.advance(0);
      expect(getEventListeners(signal, 'abort')).to.eql([]);
      const call = pool.call(
        (_id, context) => new Promise((_, reject) => context.signal.addEventListener('abort', reject)),
        { ...options, signal, fallback: () => 'spare' },
      );
      await clock.advance(0);
      controller.abort('gone');
      expect(await rejection(call)).to.equal('gone');
      expect(stateOf('a')).to.equal('usable');
      expect(clock.pendingTimers).to.equal(0);
    });

    it(`${strategy} falls back once for the whole call, but not for a bad option`, async () => {
      const { pool, sentinel, down, ask } = setup(['a', 'b']);
      const events: string[] = [];
      sentinel.on('fallback', ({ resource }) => events.push(resource));
      down.add('a').add('b');
      expect(await pool.call(ask, { ...options, fallback: () => 'spare' })).to.equal('spare');
      expect(await rejection(pool.call(ask, { ...options, timeoutMs: -1, fallback: () => 'spare' }))).to.be.instanceOf(
        TypeError,
      );
      expect(events).to.eql(['stock']);
    });
  }

  it('gives the caller, not the fallback, an error that isFailure excuses', async () => {
    const { pool, down, ask, stateOf } = setup(['a'], { failSilent: { failures: 1 } });
    down.add('a');
    expect((await rejection(pool.call(ask, { isFailure: () => false, fallback: () => 'spare' }))).message).to.equal(
      'a is down',
    );
    expect(stateOf('a')).to.equal('usable');
  });

  it('refuses to repeat work that is not declared idempotent', async () => {
    const { pool, ask, asked } = setup(['a', 'b']);
    // @ts-expect-error idempotent is missing
    expect((await rejection(pool.call(ask, { strategy: 'failover' }))).message).to.include('idempotent: true');
    // @ts-expect-error idempotent is false
    expect(await rejection(pool.call(ask, { strategy: 'forking', idempotent: false }))).to.be.instanceOf(TypeError);
    expect(asked).to.eql([]);
  });

  it('refuses options that would do nothing', async () => {
    const { pool, ask } = setup(['a']);
    for (const options of [
      null,
      { strategy: 'random' },
      { attempts: 2 },
      { retry: {} },
      { borrowFrom: 'b' },
      { strategy: 'broadcast', borrowFrom: ['b'] },
      { ...FAILOVER, attempts: 0 },
    ]) {
      expect(await rejection(pool.call(ask, options as any)), JSON.stringify(options)).to.be.instanceOf(TypeError);
    }
  });

  it('says why each provider was passed over', async () => {
    const { pool, clock, down, ask } = setup(
      ['dead', 'late', 'full', { id: 'new', ready: false }, { id: 'off', weight: 0 }, { id: 'vip', tag: 'gold' }],
      { rules: closed('full'), failSilent: { failures: 1 } },
    );
    down.add('dead');
    await rejection(pool.call(ask));
    for (const gap of [100, 2000]) {
      pool.heartbeat('late');
      clock.tick(gap);
    }
    const error = await rejection(pool.call(ask));
    expect(error).to.be.instanceOf(NoProviderError).and.instanceOf(BlockedError);
    expect(error).to.include({ kind: 'provider', reason: 'noProvider', resource: 'stock' });
    expect(error.passedOver.map(({ reason }: any) => reason)).to.eql([
      'silent',
      'suspected',
      'blocked',
      'notReady',
      'zeroWeight',
      'otherTag',
    ]);
    expect(error.message).to.match(
      /"dead": silent.* 2900 ms\n.*"late": suspected.*\n.*"full".*flow rule.*\n.*"new": not ready\n.*"off".*\n.*"vip".*"gold"/,
    );
  });
});
