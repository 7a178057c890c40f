import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { flow, passes, refusal, useFleet } from './fleet.js';

describe('a fleet-wide limit of 10 a minute', () => {
  const fleet = useFleet();

  /** Redis's clock cannot be moved, so its record is made older instead. */
  async function age(ms: number) {
    const script = `
      local used, slices, state = cmsgpack.unpack(redis.call('HGET', KEYS[1], ARGV[1]))
      local aged = slices:gsub('................', function(slice)
        local time, amount = struct.unpack('<dd', slice)
        return struct.pack('<dd', time - ARGV[2], amount)
      end)
      redis.call('HSET', KEYS[1], ARGV[1], cmsgpack.pack(used, aged, state))`;
    await fleet.redis.client.eval(script, 1, (await fleet.keys())[0]!, '["api"]', ms);
  }

  it('blocks the 11th call late in the minute, with a retry time after which a call passes', async () => {
    const [first, second] = await fleet.several(2, flow({ count: 10, windowMs: 60_000 }));
    expect(await passes(first, 10)).to.equal(10);
    await age(56_000);
    const { retryAfterMs } = (await refusal(second))!;
    expect(retryAfterMs).to.be.within(1, 4001);
    await sleep(retryAfterMs! + 2);
    expect(await passes(second, 11)).to.equal(10);
  });
});
