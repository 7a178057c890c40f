import { expect } from 'chai';
import { Sentinel, TimeoutError } from 'sentinel-flow';
import { ManualClock } from 'sentinel-flow/testing';
// @ts-expect-error the example is plain JavaScript
import { threadPool } from '../../examples/thread-pools/thread-pool.mjs';

describe('the thread-pools example', () => {
  it('cuts off a task that spins for ever, while other pools and the event loop go on', async () => {
    const clock = new ManualClock();
    const flow = [{ resource: 'render', grade: 'concurrency', count: 1, maxQueueSize: 1, maxQueueingTimeMs: 5000 }];
    const sentinel = new Sentinel({ clock, rules: { flow } });
    const renderer = threadPool(sentinel, 'render', { threads: 1, timeoutMs: 1000 });
    const hasher = threadPool(sentinel, 'digest', { threads: 1, timeoutMs: 1000 });
    try {
      await Promise.all([renderer.run('warm'), hasher.run('warm')]);
      const spinning = renderer.run('poison').catch((error: unknown) => error);
      const queued = renderer.run('next');
      expect(await renderer.run('extra').catch((error: unknown) => error)).to.include({ reason: 'queueFull' });
      for (let call = 0; call < 20; call++) expect(await hasher.run('abc')).to.match(/^ba7816bf/);
      expect(sentinel.stats('render')).to.include({ concurrency: 1, queued: 1 });

      await clock.advance(1000);
      expect(await spinning).to.be.instanceOf(TimeoutError);
      expect(await queued).to.equal('<p>next</p>');
      expect(sentinel.stats('render').concurrency).to.equal(0);
    } finally {
      await Promise.all([renderer.close(), hasher.close()]);
    }
  });
});
