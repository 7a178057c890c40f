import { expect } from 'chai';
import { ProviderPool } from 'sentinel-flow/providers';
import { FAILOVER, hang, refused, rejection, setup } from './setup.js';

describe('ProviderPool routing', () => {
  describe('fail silent', () => {
    it('gives a provider nothing for 5 s after 5 failures in a row, then one probe', async () => {
      const { pool, clock, down, ask, asked, tally, stateOf, warnings } = setup(['a', 'b']);
      down.add('a');
      expect(await tally(20)).to.eql({ error: 5, b: 15 });
      expect(warnings).to.eql(['providerSilenced']);
      clock.tick(4999);
      expect(await tally(5)).to.eql({ b: 5 });
      clock.tick(1);
      expect(await tally(5)).to.eql({ error: 1, b: 4 });

      down.clear();
      clock.tick(5000);
      asked.length = 0;
      await Promise.all(Array.from({ length: 4 }, () => pool.call(ask)));
      expect(asked.join('')).to.equal('abbb');
      expect(stateOf('a')).to.equal('usable');
    });

    it('counts timeouts, and starts again after a success or a 404', async () => {
      const { pool, clock, ask, stateOf } = setup(['a'], { failSilent: { failures: 2 } });
      const timeOut = () => Promise.all([rejection(pool.call(hang, { timeoutMs: 10 })), clock.advance(10)]);
      await timeOut();
      await pool.call(ask);
      await timeOut();
      await rejection(pool.call(() => Promise.reject({ status: 404 })));
      await timeOut();
      expect(stateOf('a')).to.equal('usable');
      await timeOut();
      expect(stateOf('a')).to.equal('silent');
    });

    it('takes no late success for a probe, and replaces a probe that hangs', async () => {
      const { pool, clock, ask, stateOf } = setup(['a'], { failSilent: { failures: 1 } });
      let finish!: (value: unknown) => void;
      const early = pool.call(() => new Promise((resolve) => (finish = resolve)));
      await rejection(pool.call(() => Promise.reject(refused('a'))));
      finish('late');
      await early;
      expect(stateOf('a')).to.equal('silent');
      clock.tick(5000);
      void pool.call(hang);
      expect(await rejection(pool.call(ask))).to.include({ reason: 'noProvider', retryAfterMs: 5000 });
      clock.tick(5000);
      expect(await pool.call(ask)).to.equal('a');
    });

    it('keeps the probe due when a rule refuses it', async () => {
      const { sentinel, clock, down, tally } = setup(['a', 'b'], { failSilent: { failures: 1 } });
      down.add('a');
      await tally(1);
      down.clear();
      clock.tick(5000);
      sentinel.loadRules({ flow: [{ resource: 'stock:a', count: 0 }] });
      expect(await tally(1)).to.eql({ b: 1 });
      sentinel.loadRules({ flow: [] });
      expect(await tally(1)).to.eql({ a: 1 });
    });

    it('never spends all the attempts of a call on probes', async () => {
      const { clock, down, tally } = setup(['a', 'b', 'c', { id: 's', standby: true }], {
        failSilent: { failures: 1 },
      });
      down.add('a').add('b').add('c');
      await tally(1, FAILOVER);
      clock.tick(5000);
      expect(await tally(4, FAILOVER)).to.eql({ s: 4 });
    });
  });

  it('skips a provider while its heartbeats are late, in a second outage as in the first', async () => {
    const { pool, clock, tally } = setup(['a', 'b']);
    for (let outage = 0; outage < 2; outage++) {
      for (let beat = 0; beat < 5; beat++) {
        clock.tick(1000);
        pool.heartbeat('a');
      }
      clock.tick(1500);
      expect(await tally(1)).to.eql({ a: 1 });
      clock.tick(200);
      expect(await tally(1)).to.eql({ b: 1 });
      clock.tick(3_600_000);
    }
  });

  it('learns a slower rhythm of heartbeats', () => {
    const { pool, clock, stateOf } = setup(['a']);
    for (const gap of [100, 100, 5000, 5000, 5000]) {
      pool.heartbeat('a');
      clock.tick(gap);
    }
    expect(stateOf('a')).to.equal('usable');
  });

  describe('weights and membership', () => {
    it('shares calls by weight', async () => {
      const { tally } = setup(['a', { id: 'b', weight: 3 }, { id: 'c', weight: 0 }, { id: 'd', ready: false }], {
        spread: true,
      });
      const counts = await tally(400);
      expect(counts).to.have.keys('a', 'b');
      expect(counts.b).to.be.closeTo(300, 5);
    });

    it('ramps up a provider that joins or becomes ready', async () => {
      const { pool, clock, tally } = setup(['a', { id: 'b', ready: false }], { spread: true, rampMs: 1000 });
      clock.tick(5000);
      pool.update('b', { ready: true });
      pool.add({ id: 'c', target: 'c' });
      expect((await tally(240)).a).to.be.closeTo(200, 5);
      clock.tick(500);
      expect(pool.status().map(({ weight }) => weight)).to.eql([1, 0.55, 0.55]);
      clock.tick(500);
      expect((await tally(240)).a).to.be.closeTo(80, 5);
    });

    it('lets the calls of a provider that leaves finish, and says when they have', async () => {
      const { pool, clock, ask } = setup(['a', 'b']);
      const call = pool.call((id) => new Promise((resolve) => clock.setTimer(() => resolve(id), 100)));
      let left = false;
      void pool.remove('a').then((was) => (left = was));
      expect(await pool.call(ask)).to.equal('b');
      await clock.advance(99);
      expect(left).to.equal(false);
      await clock.advance(1);
      expect([await call, left]).to.eql(['a', true]);
      expect([await pool.remove('a'), pool.heartbeat('a')]).to.eql([false, false]);
    });

    it('fails over to a provider that joined during the call', async () => {
      const { pool, down, ask } = setup(['a']);
      down.add('a');
      const call = pool.call(ask, FAILOVER);
      pool.add({ id: '__proto__', target: 'new' });
      expect(await call).to.equal('new');
    });

    it('refuses bad settings and changes nothing', () => {
      const { pool, sentinel } = setup(['a']);
      const before = pool.status();
      expect(() => pool.add({ id: 'a', target: 'a' })).to.throw(TypeError, 'already has');
      expect(() => pool.add({ id: 'b', target: 'b', weight: -1 })).to.throw(TypeError, 'weight');
      expect(() => pool.update('a', { tag: 'gold', weight: NaN })).to.throw(TypeError, 'weight');
      expect(() => pool.update('b', {})).to.throw(TypeError, 'no provider "b"');
      expect(pool.status()).to.eql(before);
      expect(() => new ProviderPool(sentinel, 'x', { phi: { windowSize: 0 } })).to.throw(TypeError, 'windowSize');
      expect(() => new ProviderPool({} as any, 'x')).to.throw(TypeError, 'Sentinel');
    });
  });

  describe('standby', () => {
    const providers = ['a', { id: 's', standby: true }];

    it('takes over from a failing primary, and hands back on its ramp', async () => {
      const { clock, down, tally } = setup(providers, { spread: true, rampMs: 1000 });
      expect(await tally(20, FAILOVER)).to.eql({ a: 20 });
      down.add('a');
      expect(await tally(20, FAILOVER)).to.eql({ s: 20 });
      down.clear();
      clock.tick(5000);
      expect((await tally(200)).a).to.be.closeTo(20, 4);
      clock.tick(500);
      expect((await tally(200)).a).to.be.closeTo(110, 4);
      clock.tick(500);
      expect(await tally(200)).to.eql({ a: 200 });
    });

    it('hands back on a ramp after a breaker too', async () => {
      const { sentinel, tally } = setup(providers, {
        spread: true,
        rules: { degrade: [{ resource: 'stock:a', grade: 'errorCount', count: 1, timeWindow: 1, force: 'open' }] },
      });
      expect(await tally(20)).to.eql({ s: 20 });
      sentinel.loadRules({ degrade: [] });
      expect((await tally(200)).a).to.be.closeTo(20, 4);
    });

    it('gets nothing while primaries replace each other', async () => {
      const { pool, tally } = setup(providers, { spread: true });
      pool.add({ id: 'b', target: 'b' });
      await pool.remove('a');
      expect(await tally(20)).to.eql({ b: 20 });
    });
  });

  describe('service groups', () => {
    const providers = [{ id: 'g', tag: 'gold' }, { id: 'f', tag: 'free' }, 'plain'];
    const borrowing = { tag: 'gold', borrowFrom: ['free'] };

    it('keeps callers to their own tag, which can change', async () => {
      const { pool, tally } = setup(providers, { spread: true });
      expect([await tally(9, { tag: 'gold' }), await tally(9)]).to.eql([{ g: 9 }, { plain: 9 }]);
      pool.update('f', { tag: 'gold' });
      pool.update('g', { tag: undefined });
      expect([await tally(9, { tag: 'gold' }), await tally(9, { tag: 'free' })]).to.eql([{ f: 9 }, { error: 9 }]);
    });

    it('borrows only for as long as its own are blocked', async () => {
      const { clock, tally } = setup(providers, { rules: { flow: [{ resource: 'stock:.*', regex: true, count: 2 }] } });
      expect(await tally(5, borrowing)).to.eql({ g: 2, f: 2, error: 1 });
      clock.tick(1000);
      expect(await tally(2, borrowing)).to.eql({ g: 2 });
    });

    it("never queues among a lender's own callers", async () => {
      const flow = [
        { resource: 'stock:g', count: 0 },
        { resource: 'stock:f', grade: 'concurrency', count: 1, maxQueueSize: 5 },
      ];
      const { pool, tally } = setup(providers, { rules: { flow } });
      void pool.call(hang, { tag: 'free' });
      expect(await tally(1, borrowing)).to.eql({ error: 1 });
    });

    it('keeps a failing call in its group, and borrows once its own are silent', async () => {
      const { clock, down, tally } = setup(providers);
      down.add('g');
      expect(await tally(8, { ...FAILOVER, ...borrowing })).to.eql({ error: 5, f: 3 });
      clock.tick(5000);
      expect(await tally(2, { ...FAILOVER, ...borrowing })).to.eql({ f: 2 });
    });
  });
});
