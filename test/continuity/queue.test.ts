import { expect } from 'chai';
import { FailbackQueue } from 'sentinel-flow/continuity';
import { RedisQueueStore } from 'sentinel-flow/redis';
import { ManualClock } from 'sentinel-flow/testing';
import { drained, gate, rejection, SOON, until, useWorld } from './support.js';

const fail = (message = 'down') => {
  throw new Error(message);
};

for (const backend of ['memory', 'Redis'] as const) {
  describe(`FailbackQueue in ${backend}`, () => {
    const world = useWorld(backend);

    it('handles a healthy job inline, with or without a key, and keeps nothing', async () => {
      const seen: unknown[] = [];
      const queue = world.queue({ handler: (payload, { key, attempt }) => seen.push([payload, key, attempt]) });
      expect(await queue.submit({ at: new Date(0), none: undefined })).to.eql({ queued: false });
      expect(await queue.submit(1, { key: '__proto__' })).to.eql({ queued: false });
      expect(await queue.submit(null, { key: '__proto__' })).to.eql({ queued: false });
      expect(seen).to.eql([
        [{ at: '1970-01-01T00:00:00.000Z' }, undefined, 1],
        [1, '__proto__', 1],
        [null, '__proto__', 1],
      ]);
      expect(await queue.size()).to.eql({ pending: 0, dead: 0 });
    });

    it('retries whatever is thrown, with the payload as it was submitted', async () => {
      const tries: unknown[] = [];
      const handler = (payload, { attempt }) => {
        tries.push([payload.n++, attempt]);
        if (attempt < 3) throw undefined;
      };
      const queue = world.queue({ handler });
      expect(await queue.submit({ n: 7 })).to.eql({ queued: true });
      await drained(queue);
      expect(tries).to.eql([1, 2, 3].map((attempt) => [7, attempt]));
    });

    it('runs concurrent submits of one key one at a time and in order, through failures', async () => {
      const done: number[] = [];
      let running = 0;
      let most = 0;
      const handler = async (n, { attempt }) => {
        most = Math.max(most, ++running);
        await new Promise(setImmediate);
        running--;
        if (n % 7 === 0 && attempt === 1) fail();
        done.push(n);
      };
      const queue = world.queue({ handler });
      const all = Array.from({ length: 30 }, (_, n) => n);
      await Promise.all(all.map((n) => queue.submit(n, { key: 'k' })));
      await drained(queue);
      expect(done).to.eql(all);
      expect(most).to.equal(1);
    });

    it('does not try a job behind a backlog, and lets other keys pass it', async () => {
      const tried = new Set();
      const handler = (n, { key, attempt }) => (tried.add(n), (key === 'bad' || attempt === 1) && fail());
      const queue = world.queue({ handler, concurrency: 1 });
      for (const n of [1, 2, 3]) await queue.submit(n, { key: 'bad' });
      await queue.submit(4, { key: 'good' });
      await until(async () => (await queue.size()).pending === 3);
      expect([...tried]).to.eql([1, 4]);
    });

    it('does not count a block as a try, nor a block inside the handler', async () => {
      const sentinel = world.sentinel({ rules: { flow: [{ resource: 'mail', count: 0 }] } });
      const attempts: number[] = [];
      const handler = (_, { attempt }) => sentinel.run('smtp', () => attempts.push(attempt));
      const queue = world.queue({ handler, retry: { attempts: 1 } }, sentinel);
      expect(await queue.submit(1)).to.eql({ queued: true });
      sentinel.loadRules({ flow: [{ resource: 'smtp', count: 0, grade: 'thread' }] });
      await until(() => sentinel.stats('smtp').total.block > 0);
      sentinel.loadRules({ flow: [] });
      await drained(queue);
      expect(attempts).to.eql([1]);
    });

    it('moves a job that is out of tries aside, so that its key goes on, and replays it', async () => {
      const done: string[] = [];
      let mended = false;
      const handler = (job) => (job === 'poison' && !mended ? fail('bad \ud800 address') : done.push(job));
      const queue = world.queue({ handler, retry: { ...SOON, attempts: 3 } });
      await queue.submit('poison', { key: 'k' });
      await queue.submit('next', { key: 'k' });
      await drained(queue);
      const [letter, ...others] = await queue.deadLetters.list();
      expect(others).to.eql([]);
      expect(letter).to.include({ key: 'k', payload: 'poison', attempts: 3 });
      expect(letter!.error).to.match(/^bad . address$/);
      expect(letter!.failedAt).to.be.closeTo(Date.now(), 60_000);
      expect(world.codes()).to.eql(['deadLetter']);
      mended = true;
      expect(await queue.deadLetters.replay([letter!.id, letter!.id, '1234-5'])).to.equal(1);
      await drained(queue);
      expect(done).to.eql(['next', 'poison']);
    });

    it('pages dead letters, and replays all of them once even if they die again', async () => {
      let tries = 0;
      const queue = world.queue({ handler: () => (tries++, fail()), retry: { attempts: 1 } });
      await Promise.all(Array.from({ length: 130 }, (_, n) => queue.submit(n)));
      const first = await queue.deadLetters.list();
      const second = await queue.deadLetters.list({ after: first.at(-1)!.id });
      expect([first.length, second.length]).to.eql([100, 30]);
      expect(await queue.deadLetters.replay()).to.equal(130);
      await drained(queue);
      expect([tries, await queue.size()]).to.eql([260, { pending: 0, dead: 130 }]);
    });

    it('refuses what it has no room for, counting dead letters, and still serves what succeeds', async () => {
      const queue = world.queue({ handler: (job) => job === 'ok' || fail(), maxJobs: 2, retry: { attempts: 1 } });
      await queue.submit(1);
      await queue.submit(2, { key: 'k' });
      for (const options of [{}, { key: 'k' }]) {
        const error = await rejection(queue.submit(3, options));
        expect([error.code, error.cause.message]).to.eql(['SENTINEL_QUEUE_FULL', 'down']);
        expect(await queue.submit('ok', options)).to.eql({ queued: false });
      }
      const letters = await queue.deadLetters.list();
      expect(letters.map(({ payload }) => payload)).to.eql([1, 2]);
      expect(await queue.deadLetters.discard([letters[0]!.id])).to.equal(1);
      expect(await queue.submit(3)).to.eql({ queued: true });
    });

    it('refuses a job behind a backlog when full', async () => {
      const queue = world.queue({ handler: () => fail(), maxJobs: 1 });
      await queue.submit(1, { key: 'k' });
      expect((await rejection(queue.submit(2, { key: 'k' }))).code).to.equal('SENTINEL_QUEUE_FULL');
    });

    it('gives up on a try that never settles, aborts it, and tries again', async () => {
      const signals: AbortSignal[] = [];
      const handler = (_, { signal }) => signals.push(signal) === 1 && new Promise(() => {});
      const queue = world.queue({ handler, timeoutMs: 20 });
      expect(await queue.submit(1, { key: 'k' })).to.eql({ queued: true });
      await drained(queue);
      expect(signals.map(({ reason }) => reason?.name)).to.eql(['TimeoutError', undefined]);
    });

    it('lets running jobs end at close, and refuses new ones', async () => {
      const { opened, open } = gate();
      const queue = world.queue({ handler: () => opened });
      const submitted = queue.submit(1, { key: 'k' });
      const closed = queue.close();
      expect((await rejection(queue.submit(2))).code).to.equal('SENTINEL_CLOSED');
      open();
      expect([await submitted, await closed, world.codes()]).to.eql([{ queued: false }, [], []]);
    });

    it('closes with its Sentinel, once running jobs have ended', async () => {
      const sentinel = world.sentinel();
      const { opened, open } = gate();
      let ended = false;
      const handler = (job) => (job === 'slow' ? opened.then(() => (ended = true)) : fail());
      const queue = world.queue({ handler }, sentinel);
      await queue.submit('failing');
      const slow = queue.submit('slow');
      setImmediate(open);
      await sentinel.close();
      expect([ended, await slow]).to.eql([true, { queued: false }]);
      expect((await rejection(queue.submit('late'))).code).to.equal('SENTINEL_CLOSED');
      const left = (await queue.close()).map(({ payload }) => payload);
      expect([left, world.codes()]).to.eql(backend === 'Redis' ? [[], []] : [['failing'], ['jobsLost']]);
    });

    it('loses no job at close, not even one that it has to abort', async () => {
      const queue = world.queue({ handler: (job) => (job === 'hung' ? new Promise(() => {}) : fail()) });
      await queue.submit('failing');
      const hung = queue.submit('hung');
      const left = await queue.close({ timeoutMs: 10 });
      expect(await hung).to.eql({ queued: true });
      if (backend === 'Redis') {
        expect([left, await world.queue({ handler: () => fail() }).size()]).to.eql([[], { pending: 2, dead: 0 }]);
      } else {
        expect([left.map(({ payload }) => payload), world.codes()]).to.eql([['failing', 'hung'], ['jobsLost']]);
      }
    });
  });
}

describe('FailbackQueue', () => {
  const world = useWorld('memory');

  it('waits 1 s, doubling to 5 min, for 20 tries, and then sets no timer', async () => {
    const clock = new ManualClock();
    const times: number[] = [];
    const handler = () => (times.push(clock.now() / 1000), fail());
    const queue = world.queue({ handler, retry: undefined }, world.sentinel({ clock }));
    await queue.submit(1);
    await clock.advance(2 * 3600_000);
    const waits = times.slice(1).map((time, index) => time - times[index]!);
    expect(waits).to.eql([1, 2, 4, 8, 16, 32, 64, 128, 256, ...Array(10).fill(300)]);
    expect([await queue.size(), clock.pendingTimers]).to.eql([{ pending: 0, dead: 1 }, 0]);
  });

  it('replays at the pace of the rules, and does not spin while blocked', async () => {
    const clock = new ManualClock();
    const sentinel = world.sentinel({ clock, rules: { flow: [{ resource: 'mail', count: 0 }] } });
    let handled = 0;
    const queue = world.queue({ handler: () => handled++ }, sentinel);
    for (let n = 0; n < 500; n++) await queue.submit(n);
    await clock.advance(2000);
    expect(sentinel.stats('mail').total.block - 500).to.be.within(1, 400);
    sentinel.loadRules({ flow: [{ resource: 'mail', count: 50 }] });
    await clock.advance(5000);
    expect(handled).to.be.within(200, 300);
    await clock.advance(7000);
    expect(handled).to.equal(500);
  });

  it('lets the event loop turn while it drains', async () => {
    let handled = 0;
    let handledAtTurn: number | undefined;
    const { opened, open } = gate();
    const handler = (n) => {
      if (n === 0) return opened;
      handled++;
      for (const end = performance.now() + 1; performance.now() < end;);
    };
    const queue = world.queue({ handler });
    const submitted = Array.from({ length: 40 }, (_, n) => queue.submit(n, { key: 'k' }));
    await submitted.at(-1);
    open();
    await until(() => handled > 0 && void (handledAtTurn ??= handled));
    expect(handledAtTurn).to.be.below(39);
  });

  it('makes a dead letter of a job whose error has no text for a message', async () => {
    const handler = () => Promise.reject(Object.assign(new Error(), { message: { status: 500 } }));
    const queue = world.queue({ handler, retry: { ...SOON, attempts: 2 } });
    await queue.submit(1, { key: 'k' });
    await drained(queue);
    expect((await queue.deadLetters.list())[0]!.error).to.equal('{ status: 500 }');
  });

  it('keeps a job whose backoff function throws', async () => {
    const queue = world.queue({ handler: () => fail(), retry: { backoff: () => NaN } });
    expect(await queue.submit(1)).to.eql({ queued: true });
    expect(world.codes()).to.eql(['badBackoff']);
  });

  it('refuses a payload that JSON would lose or that is too large, before any try', async () => {
    const queue = world.queue({ handler: () => expect.fail(), maxPayloadBytes: 100 });
    const cycle: any = {};
    cycle.self = cycle;
    const unstorable = [
      undefined,
      () => {},
      1n,
      cycle,
      { n: NaN },
      [undefined],
      { m: new Map() },
      Buffer.from('x'),
      new Date(NaN),
    ];
    for (const payload of unstorable) {
      expect(String(await rejection(queue.submit(payload)))).to.match(/^TypeError: payload cannot be stored as JSON/);
    }
    for (const payload of ['x'.repeat(99), 'é'.repeat(50), Array(1e6).fill(0)]) {
      expect(String(await rejection(queue.submit(payload)))).to.match(
        /^TypeError: payload is over the limit of 100 bytes/,
      );
    }
    for (const key of ['', 7, '\ud800', 'k'.repeat(1025)] as any[]) {
      expect(String(await rejection(queue.submit(1, { key })))).to.match(/^TypeError: key must be/);
    }
    expect(await queue.size()).to.eql({ pending: 0, dead: 0 });
    expect(await queue.submit('x'.repeat(98))).to.eql({ queued: true });
  });

  it('names a bad option', () => {
    const make = (options: any) => () => new FailbackQueue(world.sentinel(), 'mail', { handler() {}, ...options });
    expect(make({ handler: undefined })).to.throw(TypeError, 'handler must be a function');
    expect(make({ maxjobs: 1 })).to.throw(TypeError, 'no option "maxjobs"');
    expect(make({ concurrency: 0 })).to.throw(TypeError, 'concurrency must be');
    expect(make({ retry: { attempts: 0 } })).to.throw(TypeError, 'retry.attempts must be');
    expect(make({ store: 'redis://:secret@host' })).to.throw(TypeError, /^store must be a RedisQueueStore$/);
    expect(() => make({ store: new RedisQueueStore({} as any) })()).to.throw(TypeError, 'redis');
  });
});
