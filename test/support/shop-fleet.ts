import { randomUUID } from 'node:crypto';
import { RedisCoordinator } from 'sentinel-flow/redis';
import { eventually } from './eventually.js';
import { startChild } from './processes.js';

/** Real processes in a namespace of their own, one for each set of rules that a process holds itself. */
export async function startShopFleet(redis: string, ...ownRules: object[]) {
  const namespace = `shop-${randomUUID().slice(0, 8)}`;
  const file = new URL('shop-process.mjs', import.meta.url);
  const children = await Promise.all(ownRules.map((rules) => startChild(file, { redis, namespace, rules })));
  const cluster = new RedisCoordinator({ redis, namespace, operationTimeoutMs: 30_000 });
  await eventually(async () => (await cluster.instances()).length === children.length);
  return {
    namespace,
    cluster,
    children,
    /** Each process's answer to a request that shop-process.mjs serves. */
    ask: (name: string, ...args: unknown[]) => Promise.all(children.map((child) => child.request(name, ...args))),
    stop: () => Promise.all([cluster.close(), ...children.map((child) => child.kill())]),
  };
}

export type ShopFleet = Awaited<ReturnType<typeof startShopFleet>>;
