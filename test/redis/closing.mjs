// Calls and closes while only work that nobody awaited is under way, and must get to its last line.
import { Sentinel } from 'sentinel-flow';
import { RedisCoordinator } from 'sentinel-flow/redis';

const cluster = new RedisCoordinator(JSON.parse(process.argv[2]));
const flow = [
  { resource: 'a', count: 5000, clusterMode: true },
  { resource: 'a', grade: 0, count: 5, clusterMode: true },
];
const sentinel = new Sentinel({ cluster, rules: { flow } });
await sentinel.ready();
for (let call = 0; call < 30; call++) {
  await sentinel.run('a', () => {});
  // Lets the return of the permit leave, so that the next call waits behind it.
  await new Promise(setImmediate);
}
await sentinel.close();
console.log('closed');
