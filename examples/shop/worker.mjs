// One of the three processes. The first message has its settings, and each later one asks for a reading.
import { once } from 'node:events';
import { RedisCoordinator } from 'sentinel-flow/redis';
import { readShop } from './readings.mjs';
import { startShop } from './shop.mjs';

// Ctrl-C reaches the whole process group, and it is the parent that decides when to stop.
process.on('SIGINT', () => {});
const disconnected = once(process, 'disconnect');
const warnings = [];
// The pushed flow rules are meant to outrank those of the file.
const onWarning = ({ code, message }) => code !== 'hiddenRules' && warnings.push(message);
const answer = (value) => process.connected && process.send({ value, warnings: warnings.splice(0) }, () => {});

const [{ redis, namespace, ...settings }] = await once(process, 'message');
const shop = await startShop({ ...settings, onWarning, cluster: new RedisCoordinator({ redis, namespace }) });
process.on('message', () => answer(readShop(shop.sentinel)));
answer(shop.url);

await disconnected;
shop.close();
await shop.sentinel.close();
