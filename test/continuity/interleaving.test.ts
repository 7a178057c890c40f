import { expect } from 'chai';
import fc from 'fast-check';
import { ManualClock } from 'sentinel-flow/testing';
import { replayed, switched, Table, useWorld } from './support.js';

const KEYS = ['a', 'b', 'c'];
const key = fc.constantFrom(...KEYS);
const who = fc.nat(1);
const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ does: fc.constantFrom('set', 'set', 'delete'), key, who }) },
  { weight: 4, arbitrary: fc.record({ does: fc.constant('get'), key, who }) },
  // Lets one of the database calls under way go on, so that they end in any order.
  { weight: 6, arbitrary: fc.record({ does: fc.constant('release'), index: fc.nat(9) }) },
  { weight: 2, arbitrary: fc.record({ does: fc.constantFrom('outage', 'switch'), on: fc.boolean() }) },
  { weight: 2, arbitrary: fc.record({ does: fc.constant('wait'), ms: fc.constantFrom(1, 300, 2000, 6000) }) },
);

for (const [backend, numRuns] of [
  ['memory', 150],
  ['Redis', 4],
] as const) {
  describe(`Interleaved writes, outages, switch flips and replays in ${backend}`, () => {
    const world = useWorld(backend);

    async function play(steps: any[], cramped: boolean) {
      await world.reset();
      const table = new Table();
      // A write that is refused after a timeout is in doubt, unless the database really gave it up.
      table.heedsSignals = cramped;
      const clock = backend === 'memory' ? new ManualClock() : undefined;
      const pass = (ms: number) => clock?.advance(ms) ?? new Promise((resolve) => setTimeout(resolve, 1));
      const degrade = [{ resource: 'videos:write', grade: 'errorCount', count: 2, timeWindow: 1 }];
      const sentinel = world.sentinel(clock ? { clock, rules: { degrade } } : {});
      const options = {
        maxEntries: 1,
        maxPinned: cramped ? 2 : 100,
        queue: { maxJobs: cramped ? 8 : 1000, retry: { attempts: 1000, backoff: () => (clock ? 500 : 2) } },
      };
      const stores = Array.from({ length: clock ? 1 : 2 }, () => world.store(table, options, sentinel));
      const held: (() => void)[] = [];
      table.afterRead = table.beforeWrite = () => new Promise<void>((resolve) => held.push(resolve));

      // Time is counted in starts and ends of calls.
      let time = 0;
      const writes = KEYS.map((key) => ({ key, value: undefined as unknown, start: 0, end: 0, version: 0 }));
      const reads: { key: string; value: unknown; start: number; end: number }[] = [];
      const calls: Promise<unknown>[] = [];
      async function call({ does, key, who }) {
        const store = stores[who % stores.length]!;
        const start = ++time;
        if (does === 'get') {
          const { value, source } = await store.get(key);
          if (source !== 'lastResort') reads.push({ key, value, start, end: ++time });
          return;
        }
        const value = does === 'set' ? start : undefined;
        await (value ? store.set(key, value) : store.delete(key)).then(
          ({ version }) => writes.push({ key, value, start, end: ++time, version }),
          // The last two are for a write that was overtaken, and then met an outage.
          (error) =>
            expect(error.code ?? error.name).to.be.oneOf([
              'SENTINEL_QUEUE_FULL',
              'SENTINEL_PINS_FULL',
              'SENTINEL_TIMEOUT',
              'Error',
            ]),
        );
      }

      for (const next of steps) {
        if (next.does === 'release') held.splice(next.index % (held.length || 1), 1)[0]?.();
        else if (next.does === 'outage') table.down = next.on;
        else if (next.does === 'switch') sentinel.loadRules(switched(next.on));
        else if (next.does !== 'wait') calls.push(call(next));
        await pass(next.ms ?? 0);
      }
      table.afterRead = table.beforeWrite = undefined;
      table.down = false;
      sentinel.loadRules(switched(false));
      for (const release of held) release();
      await pass(30_000);
      await Promise.all(calls);
      await replayed(stores[0]!);

      for (const key of KEYS) {
        const ofKey = writes.filter((write) => write.key === key).sort((a, b) => a.version - b.version);
        ofKey.forEach((write, index) =>
          expect(
            ofKey.slice(index + 1).every(({ end }) => end > write.start),
            'versions rise',
          ).to.equal(true),
        );
        const last = ofKey.at(-1)!;
        expect(table.rows.get(key) ?? { value: undefined, version: 0 }).to.eql({
          value: last.value,
          version: last.version,
        });
        for (const store of stores) expect((await store.get(key)).value).to.equal(last.value);

        // Each read shows an acknowledged write no older than any written or read before it began.
        const shown: { version: number; end: number }[] = [...ofKey];
        for (const read of reads.filter((read) => read.key === key)) {
          const floor = Math.max(...shown.filter(({ end }) => end < read.start).map(({ version }) => version));
          const source = ofKey.find(
            ({ value, version, start }) => value === read.value && version >= floor && start < read.end,
          );
          expect(source, `the write behind ${JSON.stringify(read)}`).to.not.equal(undefined);
          shown.push({ version: source!.version, end: read.end });
        }
      }
      expect(world.codes()).to.not.include('cacheMismatch');
    }

    it('end with the last acknowledged write of every key in the database, and no read goes back', async function () {
      const scale = Number(process.env.PROPERTY_SCALE ?? 1);
      this.timeout(this.timeout() * scale);
      const steps = fc.array(step, { minLength: 30, maxLength: 80, size: 'max' });
      await fc.assert(fc.asyncProperty(steps, fc.boolean(), play), {
        seed: 6,
        numRuns: numRuns * scale,
        endOnFailure: backend === 'Redis',
      });
    });
  });
}
