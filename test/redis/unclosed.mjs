// Uses Redis, closes nothing, and must still end.
import { Cluster } from 'ioredis';
import { Sentinel } from 'sentinel-flow';
import { RedisCoordinator } from 'sentinel-flow/redis';

const { nodes, ...options } = JSON.parse(process.argv[2]);
const cluster = new RedisCoordinator({
  ...options,
  ...(nodes && { redis: new Cluster(nodes, { lazyConnect: true }) }),
});
const sentinel = new Sentinel({ cluster, rules: { flow: [{ resource: 'unclosed', count: 5, clusterMode: true }] } });
await sentinel.ready();
await sentinel.run('unclosed', () => {});
console.log(
  await cluster.instances().then(
    () => 'answered',
    (error) => error.code,
  ),
);
