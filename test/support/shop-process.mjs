// One process of a small fleet, for the tests of the console and the command line.
import { Sentinel } from 'sentinel-flow';
import { RedisCoordinator } from 'sentinel-flow/redis';
import { serve, settings } from './serve.mjs';

const { redis, namespace, rules } = settings;
const sentinel = new Sentinel({ rules, cluster: new RedisCoordinator({ redis, namespace }) });
await sentinel.ready();

function call(resource, failed = false) {
  const result = sentinel.tryEntry(resource);
  if (!result.blocked) result.exit({ failed });
  return !result.blocked;
}

serve({
  call,
  isOn: (name) => sentinel.isOn(name),
  keepCalling: (resource, failed) => void setInterval(call, 50, resource, failed),
});
