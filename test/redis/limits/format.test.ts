import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { passes, useFleet } from './fleet.js';

// Release 1.0 wrote these records for calls of count 2, and their times were then moved to the year 2100.
// Every later release must find them under the same keys, and read them. Never regenerate them.
const SAMPLE = new URL('../../fixtures/redis-format-1/limits.json', import.meta.url);

describe('format version 1 of limits', () => {
  const fleet = useFleet();

  it('is found and read', async () => {
    const { rules, records } = JSON.parse(readFileSync(SAMPLE, 'utf8'));
    for (const { key, field, hex } of records) await fleet.redis.client.hset(key, field, Buffer.from(hex, 'hex'));
    const sentinel = await fleet.join(rules, { coordinator: { namespace: 'shop' } });
    const passed = ['window', 'pace', 'permits', 'values'].map((name) => passes(sentinel, 3, { args: ['ann'] }, name));
    expect(await Promise.all(passed)).to.deep.equal([1, 0, 1, 1]);
  });
});
