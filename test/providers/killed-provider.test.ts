import { expect } from 'chai';
import { Sentinel } from 'sentinel-flow';
import { ProviderPool } from 'sentinel-flow/providers';
import { eventually } from '../support/eventually.js';
import { startChild, type Child } from '../support/processes.js';

describe('ProviderPool over real servers', () => {
  const ids = ['a', 'b', 'c'];
  let servers: Child[] = [];
  before(async () => {
    servers = await Promise.all(ids.map((id) => startChild(new URL('provider-server.mjs', import.meta.url), { id })));
  });
  after(() => Promise.all(servers.map((server) => server.kill())));

  it('shows no caller an error when one of three is killed under load', async () => {
    const sentinel = new Sentinel();
    sentinel.on('warning', () => {});
    const ports = await Promise.all(servers.map((server) => server.request('port')));
    const providers = ids.map((id, index) => ({ id, target: `http://127.0.0.1:${ports[index]}` }));
    const pool = new ProviderPool(sentinel, 'stock', { providers });
    const answers: string[] = [];
    const errors: unknown[] = [];
    let running = true;
    const callers = Array.from({ length: 16 }, async () => {
      while (running && errors.length === 0) {
        await pool
          .call(async (url, { signal }) => (await fetch(url, { signal })).text(), {
            strategy: 'failover',
            idempotent: true,
          })
          .then(
            (id) => answers.push(id),
            (error) => errors.push(error),
          );
      }
    });

    try {
      await eventually(() => answers.length >= 100 && new Set(answers).size === 3);
      await servers[1]!.request('hold');
      await eventually(async () => (await servers[1]!.request('held')) > 0);
      await servers[1]!.kill();
      const atKill = answers.length;
      await eventually(
        () => errors.length > 0 || (answers.length >= atKill + 200 && pool.status()[1]!.state === 'silent'),
      );
    } finally {
      running = false;
      await Promise.all(callers);
    }

    expect(errors).to.eql([]);
    expect(sentinel.stats('stock:b').total.exception).to.be.at.least(5);
    expect(pool.status().map(({ state }) => state)).to.eql(['usable', 'silent', 'usable']);
  });
});
