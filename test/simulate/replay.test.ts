import { expect } from 'chai';
import fc from 'fast-check';
import { parseRules } from 'sentinel-flow';
import { shapedTraffic } from '../../src/simulate/shapes.js';
import { simulate } from '../../src/simulate/simulate.js';
import { logLine, logOf, START } from './helpers.js';

async function replay(rules, traffic, durationMs?) {
  return (await simulate(traffic, [{ name: 'rules', rules: parseRules(rules).rules }], durationMs)).results[0];
}

const shaped = (shape, options = {}) =>
  shapedTraffic(shape, { resources: ['a'], rate: 100, seconds: 20, durationMs: 20, onProgress() {}, ...options });
const call = (time, more = {}) => ({
  time,
  isWholeSecond: false,
  resource: 'a',
  client: undefined,
  durationMs: undefined,
  failed: false,
  ...more,
});
const calls = (count, make) => [Array.from({ length: count }, (_, index) => make(index))];

describe('a simulation', () => {
  it('counts by resource, rule and client', async () => {
    const lines = [
      ...Array(10).fill(logLine(0, { client: '192.0.2.9' })),
      logLine(0),
      logLine(0, { request: 'GET /b' }),
    ];
    const result = await replay(
      { flow: [{ resource: 'GET:/b', count: 5 }], paramFlow: [{ resource: 'GET:/a', paramIdx: 0, count: 3 }] },
      logOf(lines),
    );
    expect(result.total).to.deep.equal({ pass: 5, block: 7 });
    expect(result.resources.map(({ resource, pass, block }) => [resource, pass, block])).to.deep.equal([
      ['GET:/a', 4, 7],
      ['GET:/b', 1, 0],
    ]);
    expect(result.rules.map(({ kind, block }) => [kind, block])).to.deep.equal([
      ['paramFlow', 7],
      ['flow', 0],
    ]);
    expect(result.clients).to.deep.equal([{ client: '192.0.2.9', pass: 3, block: 7, queued: 0 }]);
  });

  it('takes log lines as inbound calls', async () => {
    expect((await replay({ system: [{ qps: 4 }] }, logOf(Array(10).fill(logLine(0))))).total).to.deep.equal({
      pass: 4,
      block: 6,
    });
  });

  it('lets paced calls wait, also past the end of the traffic', async () => {
    const result = await replay(
      { flow: [{ resource: 'a', count: 10, controlBehavior: 'pacing', maxQueueingTimeMs: 300 }] },
      calls(6, () => call(0)),
    );
    expect(result).to.deep.include({
      total: { pass: 4, block: 2 },
      queue: { queued: 3, meanWaitMs: 200, maxWaitMs: 300 },
    });
    expect(result.rules[0]).to.include({ block: 2, queued: 3 });
  });

  it('starts the work of a queued call at the moment that it is admitted', async () => {
    const bulkhead = { resource: 'a', grade: 'concurrency', count: 1, maxQueueSize: 5, maxQueueingTimeMs: 250 };
    const result = await replay({ flow: [bulkhead] }, [[call(0), call(0), call(0), call(0), call(5000)]], 100);
    expect(result).to.deep.include({
      total: { pass: 4, block: 1 },
      queue: { queued: 2, meanWaitMs: 150, maxWaitMs: 200 },
    });
  });

  it('reports a dry run, and blocks nothing for it', async () => {
    const result = await replay({ flow: [{ resource: 'a', count: 60, dryRun: true }] }, shaped('steady'));
    expect(result.total).to.deep.equal({ pass: 2000, block: 0 });
    expect([result.rules[0].block, result.resources[0].dryRun]).to.deep.equal([800, 800]);
  });

  it('enforces a cluster rule as the whole fleet would, whatever it does in an outage', async () => {
    const rule = { resource: 'a', count: 10, clusterMode: true, clusterConfig: { onFailure: 'block' } };
    const result = await replay(
      { flow: [rule] },
      calls(30, (index) => call(index)),
    );
    expect(result.total).to.deep.equal({ pass: 10, block: 20 });
    expect(result.warnings).to.deep.equal(['Cluster rules take this traffic as that of the whole fleet.']);
  });

  it('says why a rule may have done nothing', async () => {
    const rules = { flow: [{ resource: 'b', count: 1, grade: 0, limitApp: 'web' }], system: [{ highestCpuUsage: 0 }] };
    const result = await replay(rules, [[call(0)]]);
    expect(result.total.block).to.equal(0);
    expect(result.warnings.join()).to.match(/reached "b".*--duration-ms.*origin.*CPU/);
  });

  it('gives each shape its traffic', async () => {
    const passes = async (shape) =>
      (await replay({}, shaped(shape, { seconds: 20, rate: 10 }))).timeline.steps.map(({ pass }) => pass);
    expect(await passes('steady')).to.deep.equal(Array(20).fill(10));
    expect(await passes('spike')).to.deep.equal([...Array(9).fill(10), 100, 100, ...Array(9).fill(10)]);
    expect(await passes('ramp')).to.deep.equal(Array.from({ length: 20 }, (_, second) => 2 * second + 1));
  });

  it('opens a breaker while the dependency fails, and closes it afterwards, the same each time', async () => {
    const rules = {
      degrade: [
        { resource: 'a', grade: 'errorRatio', count: 0.5, timeWindow: 2, recovery: { steps: [0.3], stepMs: 500 } },
      ],
    };
    const result = await replay(rules, shaped('failing', { seconds: 30 }));
    expect(result.breakerOpenings).to.be.above(1);
    expect([5, 15, 29].map((second) => result.timeline.steps[second].block > 90)).to.deep.equal([false, true, false]);
    expect(await replay(rules, shaped('failing', { seconds: 30 }))).to.deep.equal(result);
  });

  it('bounds its rows and steps, and still counts every call and finds the worst client', async () => {
    const make = (index) =>
      call(
        index * 100,
        index % 100 === 99 ? { client: 'worst' } : { resource: `r${index % 12_000}`, client: `c${index}` },
      );
    const result = await replay({ flow: [{ resource: 'a', count: 0 }] }, calls(52_000, make));
    expect(result.resources.length).to.be.at.most(10_002);
    expect(result.timeline.steps.length).to.be.at.most(480);
    for (const rows of [result.resources, result.timeline.steps])
      expect(rows.reduce((sum, { pass }) => sum + pass, 0)).to.equal(51_480);
    expect(result.clients[0]).to.include({ client: 'worst', block: 520 });
    expect(result.warnings.join()).to.include('lower bounds');
  });

  it('decides every JSON line that can be read, whatever its fields hold', async () => {
    const rules = {
      flow: [
        { resource: 'a', count: 2, controlBehavior: 'pacing' },
        { resource: 'a', grade: 0, count: 1, maxQueueSize: 2 },
      ],
      paramFlow: [{ resource: 'a', paramIdx: 0, count: 2 }],
    };
    const field = fc.constantFrom(
      'time',
      'resource',
      'args',
      'origin',
      'entrance',
      'group',
      'count',
      'priority',
      'inbound',
      'durationMs',
      'client',
      'req',
      '__proto__',
    );
    const record = fc.dictionary(field, fc.oneof(fc.nat(5), fc.jsonValue({ maxDepth: 2 })), { maxKeys: 3 });
    await fc.assert(
      fc.asyncProperty(fc.array(record, { maxLength: 12 }), async (records) => {
        const log = logOf([{}, ...records].map((change) => JSON.stringify({ time: START, resource: 'a', ...change })));
        const { total } = await replay(rules, log);
        expect(total.pass + total.block + log.counts.unreadable + log.counts.late).to.equal(records.length + 1);
      }),
      { seed: 20_240_613, numRuns: Number(process.env['FUZZ_RUNS'] ?? 100) },
    );
  });
});
