import { expect } from 'chai';
import { ManualClock } from 'sentinel-flow/testing';
import { gate, rejection, replayed, SOON, switched, Table, until, useWorld } from './support.js';

const breakerOn = (resource: string) => ({
  resource,
  grade: 'errorCount',
  count: 1,
  minRequestAmount: 1,
  timeWindow: 60,
  statIntervalMs: 3600_000,
});

for (const backend of ['memory', 'Redis'] as const) {
  describe(`DegradableStore in ${backend}`, () => {
    const world = useWorld(backend);
    let table: Table;
    beforeEach(() => {
      table = new Table();
      table.rows.set('a', { value: 'old', version: 1 });
    });

    it('loads concurrent misses once, and then answers from the cache, for absent keys too', async () => {
      const store = world.store(table);
      const { opened, open } = gate();
      table.afterRead = () => opened;
      const reads = Promise.all(Array.from({ length: 20 }, () => store.get('a')));
      await store.set('other', 1);
      open();
      expect(await reads).to.eql(Array(20).fill({ value: 'old', degraded: false, source: 'database' }));
      expect(await store.get('a')).to.eql({ value: 'old', degraded: false, source: 'cache' });
      await store.get('none');
      expect(await store.get('none')).to.eql({ value: undefined, degraded: false, source: 'cache' });
      expect(table.reads).to.equal(2);
    });

    it('shares a load with the misses that a full bulkhead turns away', async () => {
      const rules = { flow: [{ resource: 'videos:read', grade: 'thread', count: 2 }] };
      const store = world.store(table, {}, world.sentinel({ rules }));
      const { opened, open } = gate();
      table.afterRead = () => opened;
      const reads = Promise.all(Array.from({ length: 10 }, () => store.get('a')));
      expect(await store.get('other')).to.include({ source: 'lastResort' });
      open();
      expect([await reads, table.reads]).to.eql([
        Array(10).fill({ value: 'old', degraded: false, source: 'database' }),
        1,
      ]);
    });

    it('writes and deletes once in the database, with rising versions, and in the cache before returning', async () => {
      const store = world.store(table);
      const first = await store.set('a', { list: [], text: 'a b\n"c"' });
      expect([first.degraded, (await store.get('a')).value]).to.eql([false, { list: [], text: 'a b\n"c"' }]);
      const second = await store.delete('a');
      expect(second.version).to.be.above(first.version);
      expect(await store.get('a')).to.eql({ value: undefined, degraded: false, source: 'cache' });
      await replayed(store);
      expect([table.rows.get('a'), table.writes, table.reads]).to.eql([
        { value: undefined, version: second.version },
        2,
        0,
      ]);
    });

    it('leaves the database alone under its switch, and replays afterwards', async () => {
      const sentinel = world.sentinel();
      const store = world.store(table, { ttlMs: 0 }, sentinel);
      await store.get('a');
      sentinel.loadRules(switched(true));
      expect(await store.get('a')).to.eql({ value: 'old', degraded: true, source: 'cache' });
      expect(await store.get('b')).to.eql({ value: 'last resort', degraded: true, source: 'lastResort' });
      expect(await store.set('b', 'new')).to.include({ degraded: true });
      await store.delete('a');
      expect([(await store.get('a')).value, (await store.get('b')).value]).to.eql([undefined, 'new']);
      expect([table.reads, table.writes]).to.eql([1, 0]);
      sentinel.loadRules(switched(false));
      await replayed(store);
      expect([table.rows.get('a')!.value, table.rows.get('b')!.value]).to.eql([undefined, 'new']);
    });

    it('degrades reads by their breaker, which cache hits do not dilute, and leaves writes alone', async () => {
      const sentinel = world.sentinel({ rules: { degrade: [breakerOn('videos:read'), breakerOn('videos:write')] } });
      const store = world.store(table, {}, sentinel);
      await store.get('a');
      table.down = true;
      for (const key of ['x', 'y', 'z'])
        expect(await store.get(key)).to.include({ degraded: true, source: 'lastResort' });
      expect(table.reads).to.equal(3);
      expect(await store.get('a')).to.eql({ value: 'old', degraded: true, source: 'cache' });
      table.down = false;
      expect(await store.set('a', 'new')).to.include({ degraded: false });
    });

    it('refuses a caller who is over a limit, and keeps nothing of the write', async () => {
      const flow = ['videos:read', 'videos:write'].map((resource) => ({ resource, limitApp: 'batch', count: 0 }));
      const store = world.store(table, {}, world.sentinel({ rules: { flow } }));
      expect(await rejection(store.get('a', { origin: 'batch' }))).to.include({
        kind: 'flow',
        resource: 'videos:read',
      });
      expect(await rejection(store.set('a', 1, { origin: 'batch' }))).to.include({
        kind: 'flow',
        resource: 'videos:write',
      });
      expect([(await store.get('a', { origin: 'web' })).value, await store.queueSize()]).to.eql([
        'old',
        { pending: 0, dead: 0 },
      ]);
    });

    it('degrades when the database hangs', async () => {
      const store = world.store(table, { timeoutMs: 10 });
      table.afterRead = table.beforeWrite = () => new Promise(() => {});
      expect(await store.get('a')).to.include({ degraded: true, source: 'lastResort' });
      expect(await store.set('a', 'new')).to.include({ degraded: true });
      table.beforeWrite = undefined;
      await replayed(store);
      expect(table.rows.get('a')!.value).to.equal('new');
    });

    it('keeps queued writes through any eviction, and refuses one more key than it can pin', async () => {
      const store = world.store(table, { maxEntries: 1, maxPinned: 2, ttlMs: 0 });
      table.beforeWrite = (value) => value === 'healthy' || Promise.reject(new Error('read-only'));
      await store.set('a', 'A');
      await store.set('b', 'B');
      expect((await rejection(store.set('c', 'C'))).code).to.equal('SENTINEL_PINS_FULL');
      expect(await store.set('d', 'healthy')).to.include({ degraded: false });
      await store.set('a', 'A2');
      const values = async () => Promise.all(['c', 'x', 'a', 'b'].map(async (key) => (await store.get(key)).value));
      expect(await values()).to.eql([undefined, undefined, 'A2', 'B']);
      table.beforeWrite = undefined;
      await replayed(store);
      expect(await values()).to.eql([undefined, undefined, 'A2', 'B']);
      table.down = true;
      await Promise.all([store.set('e', 1), store.set('f', 1)]);
    });

    it('refuses a degraded write when the queue is full, and never shows it', async () => {
      const store = world.store(table, { queue: { maxJobs: 1 } });
      table.down = true;
      await store.set('a', 'kept');
      expect((await rejection(store.set('a', 'refused'))).code).to.equal('SENTINEL_QUEUE_FULL');
      expect((await store.get('a')).value).to.equal('kept');
      table.down = false;
      await replayed(store);
      expect(table.rows.get('a')!.value).to.equal('kept');
    });

    it('neither caches nor shares a load that a write overtook, even once that write is evicted', async () => {
      const store = world.store(table, { maxEntries: 1 });
      const { opened, open } = gate();
      table.afterRead = () => opened;
      const slow = store.get('a');
      await until(() => table.reads === 1);
      table.afterRead = undefined;
      await store.set('a', 'new');
      await store.get('evicts');
      expect((await store.get('a')).value).to.equal('new');
      await store.get('evicts again');
      open();
      await slow;
      expect((await store.get('a')).value).to.equal('new');
    });

    it('does not let an old queued write bring back a deleted key', async () => {
      const store = world.store(table, { maxEntries: 1 });
      table.beforeWrite = (value) => value === 'late' && Promise.reject(new Error('down'));
      await store.set('a', 'late');
      await store.delete('a');
      await store.get('evicts');
      table.beforeWrite = undefined;
      await replayed(store);
      expect([(await store.get('a')).value, table.rows.get('a')!.value]).to.eql([undefined, undefined]);
    });

    it('goes above a row written by a clock that is ahead', async () => {
      const ahead = (Date.now() + 86_400_000) * 1000;
      table.rows.set('a', { value: 'future', version: ahead });
      const store = world.store(table);
      const { version } = await store.set('a', 'new');
      expect(version).to.be.above(ahead);
      await replayed(store);
      expect([table.rows.get('a'), (await store.get('a')).value]).to.eql([{ value: 'new', version }, 'new']);
    });

    it("throws an error that is the caller's fault, and queues nothing", async () => {
      const store = world.store(table, { isFailure: (error) => error.message !== 'constraint' });
      table.beforeWrite = () => Promise.reject(new Error('constraint'));
      expect((await rejection(store.set('a', 'bad'))).message).to.equal('constraint');
      expect([(await store.get('a')).value, await store.queueSize()]).to.eql(['old', { pending: 0, dead: 0 }]);
    });

    it('keeps a dead write readable until it is replayed or discarded', async () => {
      const store = world.store(table, { ttlMs: 0, queue: { retry: { ...SOON, attempts: 2 } } });
      table.down = true;
      const { version } = await store.set('a', 'discarded');
      await replayed(store);
      await store.set('b', 'replayed');
      await replayed(store);
      table.down = false;
      const [letter] = await store.deadLetters.list();
      expect([letter!.payload, (await store.get('a')).value]).to.eql([
        { key: 'a', version, value: 'discarded' },
        'discarded',
      ]);
      await store.deadLetters.discard([letter!.id]);
      await store.deadLetters.replay();
      await replayed(store);
      expect([(await store.get('a')).value, table.rows.get('b')!.value]).to.eql(['old', 'replayed']);
    });

    it('reports and evicts an entry that differs from the database after a write', async () => {
      const read = async (key) => ({
        ...(await table.read(key)),
        value: key === 'a' ? 'by a trigger' : { y: 2, x: 1 },
      });
      const store = world.store(table, { read, checkAfterMs: 5 });
      await store.set('same', { x: 1, y: 2 });
      await store.set('a', 'new');
      await until(() => world.warnings.length > 0);
      expect(world.warnings.map(({ code, message }) => [code, /evicted "a"/.test(message)])).to.eql([
        ['cacheMismatch', true],
      ]);
      expect(await store.get('a')).to.include({ value: 'by a trigger', source: 'database' });
    });
  });
}

describe('DegradableStore', () => {
  const world = useWorld('memory');

  it('checks 5 s after a write, but not while it is queued', async () => {
    const [clock, table] = [new ManualClock(), new Table()];
    const store = world.store(table, { queue: { retry: undefined } }, world.sentinel({ clock }));
    await store.set('a', 1);
    await clock.advance(4999);
    expect(table.reads).to.equal(0);
    await clock.advance(1);
    expect(table.reads).to.equal(1);
    await store.set('a', 2);
    table.beforeWrite = () => Promise.reject(new Error('read-only'));
    await store.set('a', 3);
    await clock.advance(10_000);
    expect([table.reads, world.codes(), (await store.get('a')).value]).to.eql([1, [], 3]);
    table.beforeWrite = undefined;
    await clock.advance(10_000);
    expect([table.reads, world.codes(), clock.pendingTimers]).to.eql([2, [], 0]);
  });

  it('reloads an entry after ttlMs, and follows a row that was removed behind its back', async () => {
    const [clock, table] = [new ManualClock(), new Table()];
    const store = world.store(table, { checkAfterMs: false }, world.sentinel({ clock }));
    await store.set('a', 1);
    table.rows.clear();
    await clock.advance(59_999);
    expect((await store.get('a')).value).to.equal(1);
    await clock.advance(1);
    expect((await store.get('a')).value).to.equal(undefined);
  });

  it('degrades, and does not refuse, when a slow database has filled the bulkhead', async () => {
    const table = new Table();
    const store = world.store(
      table,
      {},
      world.sentinel({ rules: { flow: [{ resource: 'videos:read', grade: 'thread', count: 1 }] } }),
    );
    await store.set('a', 1);
    const { opened, open } = gate();
    table.afterRead = () => opened;
    const slow = store.get('slow');
    expect(await store.get('a')).to.eql({ value: 1, degraded: true, source: 'cache' });
    open();
    await slow;
  });

  it('holds a caller to its limit while the breaker is open', async () => {
    const rules = {
      degrade: [{ ...breakerOn('videos:write'), force: 'open' }],
      flow: [
        { resource: 'videos:write', limitApp: 'batch', count: 2 },
        { resource: 'videos:write', limitApp: 'banned', count: 0, grade: 'thread' },
      ],
    };
    const [table, sentinel] = [new Table(), world.sentinel({ clock: new ManualClock(), rules })];
    const store = world.store(table, {}, sentinel);
    const reported: unknown[] = [];
    sentinel.on('blocked', ({ kind, origin }) => origin && reported.push(kind));
    const outcomes: unknown[] = [];
    for (const origin of ['batch', 'batch', 'batch', 'web', 'banned']) {
      outcomes.push(
        await store.set('a', 1, { origin }).then(
          ({ degraded }) => degraded,
          ({ kind }) => kind,
        ),
      );
    }
    expect([outcomes, table.writes]).to.eql([[true, true, 'flow', true, 'flow'], 0]);
    expect(reported).to.eql(['degrade', 'degrade', 'flow', 'degrade', 'flow']);
  });

  it('is not degraded by a breaker or a limit in a dry run', async () => {
    const resources = ['videos:read', 'videos:write'];
    const rules = {
      degrade: resources.map((resource) => ({ ...breakerOn(resource), dryRun: true })),
      flow: resources.map((resource) => ({ resource, count: 0, grade: 'thread', dryRun: true })),
    };
    const [table, sentinel] = [new Table(), world.sentinel({ clock: new ManualClock(), rules })];
    const store = world.store(table, {}, sentinel);
    table.down = true;
    for (const key of ['x', 'y']) await store.get(key).then(() => store.set(key, 1));
    table.down = false;
    expect(resources.map((resource) => sentinel.breakers(resource)[0]!.state)).to.eql(['open', 'open']);
    expect([await store.get('a'), await store.set('a', 1)].map(({ degraded }) => degraded)).to.eql([false, false]);
  });

  it('closes with its Sentinel, and leaves no timer', async () => {
    const clock = new ManualClock();
    const sentinel = world.sentinel({ clock });
    const store = world.store(new Table(), {}, sentinel);
    await store.set('a', 1);
    await sentinel.close();
    expect([(await rejection(store.get('a'))).code, clock.pendingTimers]).to.eql(['SENTINEL_CLOSED', 0]);
  });

  it('queues a write over the limit that it shares with replay', async () => {
    const [clock, table] = [new ManualClock(), new Table()];
    const store = world.store(
      table,
      {},
      world.sentinel({ clock, rules: { flow: [{ resource: 'videos:write', count: 1 }] } }),
    );
    expect([await store.set('a', 1), await store.set('b', 1)].map(({ degraded }) => degraded)).to.eql([false, true]);
    await clock.advance(2000);
    expect([...table.rows.keys()]).to.eql(['a', 'b']);
  });

  it('degrades under a drill, without touching the database', async () => {
    const table = new Table();
    const faults = ['videos:read', 'videos:write'].map((resource) => ({
      resource,
      errorRatio: 1,
      expiresAt: Date.now() + 600_000,
    }));
    const store = world.store(table, {}, world.sentinel({ allowFaults: true, rules: { faults } }));
    expect([await store.get('a'), await store.set('a', 1)].map(({ degraded }) => degraded)).to.eql([true, true]);
    expect([table.reads, table.writes]).to.eql([0, 0]);
  });

  it('returns at close just the writes that the database lacks', async () => {
    const table = new Table();
    const store = world.store(table, { queue: { concurrency: 1 } });
    table.beforeWrite = (value) => value === 'queued' && Promise.reject(new Error('down'));
    await Promise.all(['a', 'b', 'c', 'queued'].map((key) => store.set(key, key)));
    expect((await store.close()).map(({ payload }) => payload.value)).to.eql(['queued']);
    expect((await rejection(store.get('a'))).code).to.equal('SENTINEL_CLOSED');
  });

  it('rejects a degraded miss without a last resort, and a row without a version', async () => {
    const table = new Table();
    table.rows.set('bare', { value: 1 } as any).set('digits', { value: 1, version: '12' } as any);
    expect(String(await rejection(world.store(table).get('bare')))).to.match(
      /read\("bare"\) returned a bad row: version must be/,
    );
    const sentinel = world.sentinel();
    const store = world.store(table, { lastResort: undefined }, sentinel);
    expect((await store.get('digits')).value).to.equal(1);
    table.down = true;
    expect((await rejection(store.get('a'))).message).to.equal('database is down');
    sentinel.loadRules(switched(true));
    expect((await rejection(store.get('a'))).code).to.equal('SENTINEL_SWITCHED_OFF');
  });

  it('refuses bad values and options', async () => {
    const table = new Table();
    const store = world.store(table);
    for (const value of [undefined, null, { toJSON: () => null }, 1n, 'x'.repeat(70_000)])
      expect(await rejection(store.set('a', value))).to.be.instanceOf(TypeError);
    expect(await rejection(store.get('a', { count: -1 }))).to.be.instanceOf(TypeError);
    expect(() => world.store(table, { remove: undefined })).to.throw(TypeError, 'remove must be a function');
    expect(() => world.store(table, { queue: { handler() {} } })).to.throw(TypeError, 'no option "handler"');
    expect(table.writes).to.equal(0);
  });
});
