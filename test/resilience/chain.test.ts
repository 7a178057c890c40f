import { expect } from 'chai';
import { guardFetch } from 'sentinel-flow/fetch';
import { guardHandler } from 'sentinel-flow/http';
import { eventually } from '../support/eventually.js';
import { expressRelay, relay, stillSentinel, successesOf, THREE_ATTEMPTS } from './chain.js';
import { useServers } from './helpers.js';

describe('the mark of a service that gave up', () => {
  const serve = useServers();
  const markOf = async (url: string) => (await fetch(url)).headers.get('sentinel-gave-up');
  let received: number;
  let down: string;

  beforeEach(async () => {
    received = 0;
    down = await serve((_, response) => response.writeHead(503).end(String(++received)));
  });

  const services = {
    'a parent': (next: string) => relay(next, 'parent'),
    'async context': (next: string) => relay(next, 'async context'),
    'no link to the request': (next: string) => relay(next, 'nothing'),
    "an error of Express's handler": expressRelay,
  };
  for (const [how, service] of Object.entries(services)) {
    it(`keeps three layers of three attempts to three requests, with ${how}`, async () => {
      await successesOf(await serve(service(await serve(service(down)))), 1);
      expect(received).to.equal(3);
    });
  }

  it('passes through a service that does not retry', async () => {
    await successesOf(await serve(relay(await serve(relay(down, 'nothing')), 'nothing', { attempts: 1 })), 1);
    expect(received).to.equal(3);
  });

  it('is not set where nobody retried', async () => {
    expect(await markOf(await serve(relay(down, 'parent', { attempts: 1 })))).to.equal(null);
  });

  it('is not set after a fallback has recovered, but is if the fallback throws', async () => {
    const sentinel = stillSentinel();
    const get = guardFetch(sentinel, { retry: THREE_ATTEMPTS });
    const url = await serve(
      guardHandler(sentinel, async (request, response) => {
        const fallback = () => (request.url === '/spare' ? new Response() : Promise.reject(new Error('no spare')));
        await get(down, { sentinel: { fallback } }).catch(() => {});
        response.writeHead(500).end();
      }),
    );
    expect([await markOf(`${url}/spare`), await markOf(`${url}/none`)]).to.eql([null, '1']);
  });

  it('is not put on other requests that fail, at the same time or later', async () => {
    const sentinel = stillSentinel();
    const get = guardFetch(sentinel, { retry: THREE_ATTEMPTS });
    let release: (() => void) | undefined;
    const url = await serve(
      guardHandler(sentinel, async ({ url: path }, response) => {
        if (path === '/held') await new Promise<void>((resolve) => (release = resolve));
        else if (path !== '/own') await get(down);
        response.writeHead(path === '/copes' ? 200 : 502).end();
      }),
    );
    const held = markOf(`${url}/held`);
    await eventually(() => release !== undefined);
    expect(await markOf(`${url}/relays`)).to.equal('1');
    release!();
    expect([await held, await markOf(`${url}/copes`), await markOf(`${url}/own`)]).to.eql([null, null, null]);
  });
});
