// Steady traffic that does not slow down when the shop does, as real customers do not.
import { Agent, request } from 'node:http';

const TICK_MS = 10;
const MAX_OPEN_REQUESTS = 500;
const CUSTOMERS = 50;

export function startCustomers(shopUrls) {
  const agent = new Agent({ keepAlive: true });
  const streams = [
    { method: 'GET', path: '/products', perSecond: 0, owed: 0, sent: 0 },
    { method: 'POST', path: '/checkout', perSecond: 0, owed: 0, sent: 0 },
  ];
  let open = 0;
  let lastTick = performance.now();

  function send({ method, path }, turn) {
    const headers = { 'x-customer': `customer-${turn % CUSTOMERS}` };
    open++;
    request(shopUrls[turn % shopUrls.length] + path, { method, headers, agent }, (response) => response.resume())
      // The table shows what the shop counted. Requests fail on this side only when the demo stops.
      .on('error', () => {})
      .on('close', () => open--)
      .end();
  }

  const timer = setInterval(() => {
    const now = performance.now();
    for (const stream of streams) {
      stream.owed += (stream.perSecond * (now - lastTick)) / 1000;
      for (; stream.owed >= 1; stream.owed--) {
        if (open < MAX_OPEN_REQUESTS) send(stream, stream.sent++);
      }
    }
    lastTick = now;
  }, TICK_MS);

  return {
    setRate(path, perSecond) {
      streams.find((stream) => stream.path === path).perSecond = perSecond;
    },
    close() {
      clearInterval(timer);
      agent.destroy();
    },
  };
}
