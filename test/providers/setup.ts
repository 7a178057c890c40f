import { Sentinel } from 'sentinel-flow';
import { ProviderPool } from 'sentinel-flow/providers';
import { ManualClock } from 'sentinel-flow/testing';

export const FAILOVER = { strategy: 'failover', idempotent: true } as const;
export const FORKING = { strategy: 'forking', idempotent: true } as const;
export const hang = () => new Promise<never>(() => {});
export const refused = (id: string) => Object.assign(new Error(`${id} is down`), { code: 'ECONNREFUSED' });

export const rejection = (call: Promise<unknown>): Promise<any> =>
  call.then(
    (value) => Promise.reject(new Error(`Expected a rejection, and got ${String(value)}`)),
    (error) => error,
  );

/** A pool whose targets are their ids. `random` is 0 unless `spread`, so the first usable provider is chosen. */
export function setup(
  providers: (string | Record<string, any>)[],
  { rules, spread, allowFaults, ...options }: Record<string, any> = {},
) {
  const clock = new ManualClock();
  let draws = 0;
  // Multiples of the golden ratio cover 0 to 1 evenly, so shares come out close in few calls.
  const random = () => (spread ? (++draws * 0.618033988749895) % 1 : 0);
  const sentinel = new Sentinel({ clock, random, rules, allowFaults });
  const warnings: string[] = [];
  sentinel.on('warning', ({ code }) => warnings.push(code));
  const pool = new ProviderPool<string>(sentinel, 'stock', {
    providers: providers.map((each) =>
      typeof each === 'string' ? { id: each, target: each } : { id: each.id, target: each.id, ...each },
    ),
    ...options,
  });
  const down = new Set<string>();
  const asked: string[] = [];
  const ask = (id: string) => {
    asked.push(id);
    if (down.has(id)) throw refused(id);
    return id;
  };
  /** How many of `calls` each provider answered. */
  const tally = async (calls: number, callOptions: any = {}) => {
    const counts: Record<string, number> = {};
    for (let call = 0; call < calls; call++) {
      const id = String(await pool.call(ask, callOptions).catch(() => 'error'));
      counts[id] = (counts[id] ?? 0) + 1;
    }
    return counts;
  };
  const stateOf = (id: string) => pool.status().find((status) => status.id === id)!.state;
  return { clock, sentinel, pool, down, asked, ask, tally, stateOf, warnings };
}
