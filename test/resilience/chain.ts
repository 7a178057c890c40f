import express from 'express';
import { Sentinel, type RetryOptions } from 'sentinel-flow';
import { guardExpress } from 'sentinel-flow/express';
import { guardFetch } from 'sentinel-flow/fetch';
import { entryOf, guardHandler } from 'sentinel-flow/http';
import { ManualClock } from 'sentinel-flow/testing';

export const THREE_ATTEMPTS: RetryOptions = { attempts: 3, backoff: () => 0 };

/** Time stands still, so that a slow machine changes nothing, and waits of 0 end at once. */
export function stillSentinel(asyncContext = false) {
  const { timeOrigin } = new ManualClock();
  const setTimer = (callback: () => void, delayMs: number) => {
    const immediate = delayMs === 0 ? setImmediate(callback) : undefined;
    return () => clearImmediate(immediate);
  };
  return new Sentinel({ asyncContext, clock: { timeOrigin, now: () => 0, setTimer } });
}

/** A service that calls `next` with three attempts, and answers 502 if that fails. */
export function relay(next: string, link: 'parent' | 'async context' | 'nothing', retry = THREE_ATTEMPTS) {
  const sentinel = stillSentinel(link === 'async context');
  const get = guardFetch(sentinel, { retry });
  return guardHandler(sentinel, async (request, response) => {
    const answer = await get(next, { sentinel: { parent: link === 'parent' ? entryOf(request) : undefined } });
    const body = await answer.text();
    response.writeHead(answer.ok ? 200 : 502).end(body);
  });
}

/** The same on Express, throwing an error that says nothing of its cause. */
export function expressRelay(next: string) {
  const sentinel = stillSentinel();
  const get = guardFetch(sentinel, { retry: THREE_ATTEMPTS });
  return express()
    .set('env', 'test')
    .use(guardExpress(sentinel))
    .get('/', async (_, response) => {
      const answer = await get(next);
      const body = await answer.text();
      if (!answer.ok) throw new Error('upstream failed');
      response.send(body);
    });
}

/** How many of the requests succeed, with three attempts each and 20 at a time. */
export async function successesOf(url: string, requests: number) {
  const get = guardFetch(stillSentinel(), { retry: THREE_ATTEMPTS });
  let sent = 0;
  let successes = 0;
  const caller = async () => {
    while (sent++ < requests) {
      const answer = await get(url);
      await answer.text();
      if (answer.ok) successes++;
    }
  };
  await Promise.all(Array.from({ length: 20 }, caller));
  return successes;
}
