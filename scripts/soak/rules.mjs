/** Every rule kind, local and fleet-wide. Each round changes counts, replaces breakers, and adds or drops rules. */
export function rulesFor(round) {
  const varied = (count) => count + (round % 7);
  const shared = { clusterMode: true };
  return {
    flow: [
      { resource: 'rate', count: varied(60) },
      { resource: 'rate', limitApp: 'other', count: 3, windowMs: 5000 },
      { resource: 'rate', strategy: 'relate', refResource: 'warm', count: 200 },
      { resource: 'warm', count: varied(60), controlBehavior: 'warmUpPacing', warmUpPeriodSec: 3 },
      { resource: 'queue', grade: 'concurrency', count: 1 + (round % 3), maxQueueSize: 20, maxQueueingTimeMs: 100 },
      { resource: 'adaptive', grade: 'concurrency', count: 20, adaptive: { min: 1 }, maxQueueSize: 5 },
      { group: 'db', grade: 'concurrency', count: varied(10) },
      { resource: 'child', strategy: 'chain', refResource: 'nested', count: 40 },
      { resource: 'item/\\d+', regex: true, count: 2, ...shared },
      { resource: 'fleetRate', count: varied(150), ...shared },
      { resource: 'fleetRate', limitApp: 'other', count: 5, ...shared, clusterConfig: { strict: true } },
      { resource: 'fleetPaced', count: varied(100), controlBehavior: 'pacing', ...shared },
      { resource: 'fleetPermits', grade: 'concurrency', count: varied(2), ...shared },
      ...(round % 2
        ? [
            { resource: `passing-${round}`, count: 1, ...shared },
            { resource: 'queue', count: 5, dryRun: true },
          ]
        : []),
    ],
    degrade: [
      {
        resource: 'flaky',
        grade: 'errorRatio',
        count: 0.3,
        timeWindow: 1,
        probeCount: 2,
        recovery: { steps: [0.5], stepMs: 500 },
      },
      { resource: 'item/.*', regex: true, grade: 'slowRatio', count: varied(20), timeWindow: 1, sampleCount: 4 },
    ],
    system: [{ qps: varied(600), maxThread: 200, highestCpuUsage: 0.99, maxEventLoopDelayMs: 100 }],
    authority: [{ resource: 'rate', strategy: 1, limitApp: `app-${round}` }],
    paramFlow: [
      { resource: 'hot', paramIdx: 0, count: 2 },
      { resource: 'hot', paramIdx: 0, grade: 'concurrency', count: varied(1) },
      { resource: 'fleetHot', paramIdx: 0, count: 3, ...shared },
      { resource: 'fleetHot', paramIdx: 0, grade: 'concurrency', count: 2, ...shared },
    ],
    switches: [{ name: 'feature', on: round % 2 === 0 }],
    faults: [{ resource: 'flaky', errorRatio: 0.2, delayMs: 5, expiresAt: Date.now() + 5000 }],
  };
}

export const RESOURCES = [
  'rate',
  'warm',
  'queue',
  'adaptive',
  'nested',
  'item',
  'fleetRate',
  'fleetPaced',
  'fleetPermits',
  'flaky',
  'hot',
  'fleetHot',
];
