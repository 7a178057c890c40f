import { eventually } from './eventually.js';
import type { RedisServer } from './redis-server.js';

const SLOTS = Array.from({ length: 16_384 }, (_, slot) => slot);

/** Joins servers that have `cluster-enabled yes` as the masters of one cluster, with equal shares of the slots. */
export async function formCluster(masters: RedisServer[]): Promise<void> {
  const share = Math.ceil(SLOTS.length / masters.length);
  for (const [index, { client }] of masters.entries()) {
    await client.cluster('ADDSLOTS', SLOTS.slice(index * share, (index + 1) * share));
    await client.cluster('SET-CONFIG-EPOCH', index + 1);
  }
  for (const [index, { client }] of masters.entries()) {
    await client.cluster('MEET', '127.0.0.1', masters[(index + 1) % masters.length]!.port);
  }
  for (const { client } of masters) {
    await eventually(async () => (await client.cluster('INFO')).includes('cluster_state:ok'), { intervalMs: 100 });
  }
}
