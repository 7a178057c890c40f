// The shop's dependency, which the demo breaks and mends.
import { createServer } from 'node:http';
import { listen } from './listen.mjs';

const LATENCY_MS = 20;

export async function startPaymentProvider() {
  const provider = { broken: false };
  const server = createServer((request, response) => {
    setTimeout(
      () => response.writeHead(provider.broken ? 503 : 200).end(JSON.stringify({ paid: !provider.broken })),
      LATENCY_MS,
    );
  });
  return Object.assign(provider, await listen(server));
}
