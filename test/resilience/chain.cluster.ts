import { expect } from 'chai';
import fc from 'fast-check';
import { relay, successesOf } from './chain.js';
import { useServers } from './helpers.js';

const REQUESTS = 2000;

describe('three HTTP services in a chain, with three attempts on every hop', () => {
  const serve = useServers();
  const chainTo = async (last: string) => serve(relay(await serve(relay(last, 'nothing')), 'nothing'));

  it('send at most 1.2 times the requests to the last, when it is down', async () => {
    let received = 0;
    const last = await serve((_, response) => response.writeHead(503).end(String(++received)));
    expect(await successesOf(await chainTo(last), REQUESTS)).to.equal(0);
    expect(received).to.be.within(REQUESTS, 1.2 * REQUESTS);
  });

  it('succeed 99.9% of the time, when the last fails 5% of its requests', async () => {
    const rolls = fc.sample(fc.noBias(fc.nat(99)), { seed: 5, numRuns: 2 * REQUESTS });
    let received = 0;
    const last = await serve((_, response) => response.writeHead(rolls[received++]! < 5 ? 503 : 200).end());
    expect(await successesOf(await chainTo(last), REQUESTS)).to.be.at.least(0.999 * REQUESTS);
    expect(received).to.be.above(1.03 * REQUESTS);
  });
});
