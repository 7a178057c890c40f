// What the table shows: each process's counts so far, and from two such readings the fleet's rates.
const RESOURCES = ['GET:/products', 'recommendations', 'POST:/checkout', 'payment'];

export function readShop(sentinel) {
  return RESOURCES.map((name) => {
    const { pass, block, exception } = sentinel.stats(name).total;
    return { name, pass, block, exception, breaker: sentinel.breakers(name)[0]?.state };
  });
}

export function ratesBetween(earlier, later, seconds) {
  return RESOURCES.map((name, row) => {
    const rates = (count) => later.map((shop, index) => (shop[row][count] - earlier[index][row][count]) / seconds);
    const total = (count) => Math.round(rates(count).reduce((sum, rate) => sum + rate));
    return {
      name,
      passed: total('pass'),
      blocked: total('block'),
      failed: total('exception'),
      passedEach: rates('pass').map(Math.round),
      breakers: later.map((shop) => shop[row].breaker).filter(Boolean),
    };
  });
}
