// Uses Redis, closes nothing, and must still end.
import { Cluster } from 'ioredis';
import { Sentinel } from 'sentinel-flow';
import { RedisCoordinator } from 'sentinel-flow/redis';

const { nodes, ...options } = JSON.parse(process.argv[2]);
const cluster = new RedisCoordinator({
  ...options,
  ...(nodes && { redis: new Cluster(nodes, { lazyConnect: true }) }),
});
const flow = [0, 1].map((grade) => ({ resource: 'unclosed', grade, count: 5, clusterMode: true }));
const sentinel = new Sentinel({ cluster, rules: { flow } });
await sentinel.ready();
// Never exited, so its permit would be renewed for ever.
await sentinel.entry('unclosed');
console.log(
  await cluster.instances().then(
    () => 'answered',
    (error) => error.code,
  ),
);
