import { expect } from 'chai';
import { Sentinel } from 'sentinel-flow';
import { overflow } from 'sentinel-flow/continuity';
import { gate, rejection, switched } from './support.js';

describe('overflow', () => {
  const sides = { local: (n: number) => `local ${n}`, remote: (n: number) => `remote ${n}`, switch: 'offline' };

  it('serves up to the limit here and the rest remotely, and reports the split', async () => {
    const sentinel = new Sentinel({ rules: { flow: [{ resource: 'render', grade: 'thread', count: 2 }] } });
    const { opened, open } = gate();
    const render = overflow(sentinel, 'render', { ...sides, local: (n) => opened.then(() => sides.local(n)) });
    const results = Promise.all([1, 2, 3].map((n) => render(n)));
    open();
    expect([...(await results), await render(4)]).to.eql(['local 1', 'local 2', 'remote 3', 'local 4']);
    expect(render.split()).to.eql({ local: 3, remote: 1 });
    expect(sentinel.stats('render:remote').total.pass).to.equal(1);
  });

  it('sends everything under its switch or a limit of 0', async () => {
    for (const rules of [
      switched(true),
      { flow: [{ resource: 'render', count: 0 }] },
      { flow: [{ group: 'cpu', count: 0 }] },
    ]) {
      expect(await overflow(new Sentinel({ rules }), 'render', sides)(1, { group: 'cpu' })).to.equal('remote 1');
    }
  });

  it('does not send work that has begun, nor a caller who is not allowed', async () => {
    const rules = {
      flow: [{ resource: 'inner', count: 0 }],
      authority: [{ resource: 'render', limitApp: 'web', strategy: 0 }],
    };
    const sentinel = new Sentinel({ rules });
    const render = overflow(sentinel, 'render', { ...sides, local: () => sentinel.run('inner', () => '') });
    expect((await rejection(render(1))).resource).to.equal('inner');
    expect((await rejection(render(1, { origin: 'batch' }))).kind).to.equal('authority');
    expect(render.split()).to.eql({ local: 1, remote: 0 });
  });

  it('refuses an option that is not a call option', async () => {
    const render = overflow(new Sentinel(), 'render', sides);
    expect(String(await rejection(render(1, { fallback() {} } as any)))).to.match(/^TypeError.*no option "fallback"/);
  });

  it('lets the rules of the remote resource refuse', async () => {
    const sentinel = new Sentinel({ rules: { ...switched(true), flow: [{ resource: 'render:remote', count: 0 }] } });
    expect((await rejection(overflow(sentinel, 'render', sides)(1))).resource).to.equal('render:remote');
  });
});
