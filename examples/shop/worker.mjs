// One of the three processes. The first message has its settings, and each later one asks for a reading.
import { once } from 'node:events';
import { RedisCoordinator } from 'sentinel-flow/redis';
import { readShop } from './readings.mjs';
import { startShop } from './shop.mjs';

// Ctrl-C reaches the whole process group, and it is the parent that decides when to stop.
process.on('SIGINT', () => {});
const disconnected = once(process, 'disconnect');
const answer = (value) => process.connected && process.send(value, () => {});

const [{ redis, namespace, ...settings }] = await once(process, 'message');
const shop = await startShop({ ...settings, cluster: new RedisCoordinator({ redis, namespace }) });
process.on('message', () => answer(readShop(shop.sentinel)));
answer(shop.url);

await disconnected;
shop.close();
await shop.sentinel.close();
