import { expect } from 'chai';
import { FAILED, setUp } from '../support/engine.js';

const flood = (times, action) => Array.from({ length: times }, (_, index) => action(`flood-${index}`));

describe('bounds', () => {
  it('keep resources, groups, origins and entrances to their limits', () => {
    const { sentinel, call } = setUp({}, { maxResources: 20, maxOrigins: 10 });
    flood(2000, (name) => call(name, { origin: name, entrance: name, group: name }));
    flood(2000, (name) => call('a', { origin: name }));
    const { resources, groups } = sentinel.snapshot();
    expect(resources).to.have.lengthOf(20);
    expect(groups).to.have.lengthOf(20);
    const facets = resources.flatMap(({ origins, entrances }) => [...origins, ...entrances.slice(1)]);
    expect(facets.length).to.be.within(1, 10);
  });

  it('never evict what rules name, or what has an open call', () => {
    const flow = [
      { resource: 'named', limitApp: 'vip', count: 1, windowMs: 60_000 },
      { resource: 'named', strategy: 'relate', refResource: 'related', count: 9 },
      { resource: 'busy.*', regex: true, grade: 'concurrency', count: 1 },
    ];
    const { sentinel, call, open, clock } = setUp({ flow }, { maxResources: 3, maxOrigins: 2 });
    call('named', { origin: 'vip' });
    call('related');
    const entry = open('busy');
    clock.tick(5000);
    flood(500, (origin) => [call(origin), call('named', { origin })]);
    expect(call('named', { origin: 'vip' })!.kind).to.equal('flow');
    expect(call('busy')!.reason).to.equal('concurrency');
    expect(sentinel.stats('related').total.pass).to.equal(1);
    entry.exit();
    expect(sentinel.stats('busy').concurrency).to.equal(0);
  });

  it('evict names again once no rule mentions them', () => {
    const { sentinel, call } = setUp({}, { maxResources: 5 });
    flood(100, (resource) => [sentinel.loadRules({ flow: [{ resource, count: 1 }] }), call(resource)]);
    call('last');
    expect(sentinel.snapshot().resources.length).to.be.at.most(6);
  });

  it('evict first what no rule needs', () => {
    const degrade = [
      { resource: 'pay.*', regex: true, grade: 'errorCount', count: 0, minRequestAmount: 1, timeWindow: 60 },
    ];
    const { call, clock, warnings } = setUp({ degrade }, { maxResources: 50 });
    call('pay.a', undefined, FAILED);
    clock.tick(30_000);
    flood(5000, call);
    expect(call('pay.a')!.kind).to.equal('degrade');
    expect(warnings).to.deep.equal([]);
  });

  it('keep enforcing on new names and on a hot one, and warn of counts that were still needed', () => {
    const flow = [
      { resource: 'flood.*', regex: true, count: 1 },
      { resource: 'a', limitApp: 'other', count: 1 },
    ];
    const { passes, warnings } = setUp({ flow }, { maxResources: 20, maxOrigins: 20 });
    expect(passes(5, 'a', { origin: 'hot' })).to.equal(1);
    expect(new Set(flood(500, (origin) => passes(2, origin) + passes(2, 'a', { origin })))).to.deep.equal(new Set([2]));
    expect(passes(1, 'a', { origin: 'hot' })).to.equal(0);
    expect(warnings.map(({ code }) => code)).to.deep.equal(['countEvicted']);
  });

  it('hash long names, and keep them apart', () => {
    const [one, two] = ['1', '2'].map((end) => 'x'.repeat(1000) + end);
    const { sentinel, passes } = setUp({ flow: [{ resource: one, limitApp: 'other', count: 1 }] });
    expect([passes(2, one, { origin: one }), passes(2, one, { origin: two }), passes(2, two)]).to.deep.equal([1, 1, 2]);
    for (const { name } of sentinel.snapshot().resources) expect(name.length).to.be.at.most(256);
  });

  it('set no timer for counted calls', () => {
    const rules = {
      flow: [{ resource: 'a', count: 5, windowMs: 60_000 }],
      paramFlow: [{ resource: 'a', paramIdx: 0, count: 1 }],
    };
    const { call, clock } = setUp(rules);
    flood(100, (value) => call('a', { args: [value] }));
    expect(clock.pendingTimers).to.equal(0);
  });
});
