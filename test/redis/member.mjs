// One process of a fleet.
import { Sentinel } from 'sentinel-flow';
import { RedisCoordinator } from 'sentinel-flow/redis';
import { serve, settings } from '../support/serve.mjs';

const sentinel = new Sentinel({ cluster: new RedisCoordinator({ timeoutMs: 2000, ...settings }) });
await sentinel.ready();

serve({ call: (resource) => sentinel.run(resource, () => 'passed', { fallback: (error) => error.kind }) });
