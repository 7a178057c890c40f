// Times `sentinel-flow simulate` as a process, from its start to its exit, on generated logs.
// A log has 500 requests a second, each up to 5 s out of order. One in ten has a path and an address never seen before,
// so that every bounded table fills. The rules use QPS, pacing, concurrency, a breaker and a limit for each client.
// Memory is the peak resident size, set against that of the same log at three times the length.
import { spawnSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const title = 'Simulator';

const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const PEAK_MEMORY = new URL('../simulate/peak-memory.mjs', import.meta.url).href;
const START = Date.UTC(2030, 0, 1);
const RULES = {
  flow: [
    { resource: 'GET:/products/:id', count: 200 },
    { resource: 'POST:/checkout', count: 40, controlBehavior: 'pacing' },
    { resource: 'GET:/search', count: 4, grade: 'concurrency', maxQueueSize: 5 },
  ],
  degrade: [{ resource: 'POST:/checkout', grade: 'errorRatio', count: 0.3, timeWindow: 2 }],
  paramFlow: [{ resource: 'GET:/products/:id', paramIdx: 0, count: 5 }],
};

function requestAt(index) {
  const noise = Math.imul(index, 2_654_435_761) >>> 8;
  const time = new Date(START + index * 2 + (noise % 5000));
  const status = noise % 11 === 0 ? 500 : 200;
  const kind = index % 10;
  if (kind === 0)
    return { time, status, method: 'GET', url: `/assets/${index}.png`, ip: `2001:db8::${index >> 12}:${index & 4095}` };
  const url = kind === 1 ? '/checkout' : kind < 4 ? `/search?q=${noise}` : `/products/${noise % 50_000}`;
  return { time, status, method: kind === 1 ? 'POST' : 'GET', url, ip: `10.0.${noise % 7}.${noise % 251}` };
}

function combinedLine({ time, status, method, url, ip }) {
  const [, day, month, year, clock] = time.toUTCString().split(' ');
  return `${ip} - - [${day}/${month}/${year}:${clock} +0000] "${method} ${url} HTTP/1.1" ${status} 5120 "-" "Mozilla/5.0 (X11; Linux x86_64)"`;
}

function appendLines(path, from, to, format) {
  for (let start = from; start < to; start += 10_000) {
    appendFileSync(
      path,
      Array.from({ length: 10_000 }, (_, index) => `${format(requestAt(start + index))}\n`).join(''),
    );
  }
}

function measure(rules, log, lines) {
  const args = ['--import', PEAK_MEMORY, MAIN, 'simulate', '--rules', rules, '--duration-ms', '40', '--json', log];
  const startedAt = performance.now();
  const { status, output } = spawnSync(process.execPath, args, {
    stdio: Array(4).fill('pipe'),
    encoding: 'utf8',
    maxBuffer: 2 ** 26,
    timeout: 120_000,
  });
  const seconds = (performance.now() - startedAt) / 1000;
  if (status !== 0) throw new Error(`simulate failed: ${output[2]}`);
  const { pass, block } = JSON.parse(output[1]).total;
  if (pass + block !== lines || block === 0) throw new Error(`${pass} passed and ${block} blocked of ${lines} lines`);
  return { seconds, megabytes: Number(output[3]) / 1024 };
}

export async function run({ quick }) {
  const lines = quick ? 100_000 : 1_000_000;
  const folder = mkdtempSync(join(tmpdir(), 'simulate-bench-'));
  const [rules, combined, json] = ['rules.json', 'access.log', 'access.jsonl'].map((name) => join(folder, name));
  const timeRow = (format, { seconds }) => ({
    measure: `${lines.toLocaleString('en-US')} lines, ${format}`,
    ours: `${seconds.toFixed(1)} s`,
    ...(!quick && { target: 'under 20 s', met: seconds < 20 }),
  });
  try {
    writeFileSync(rules, JSON.stringify(RULES));
    appendLines(combined, 0, lines, combinedLine);
    const short = measure(rules, combined, lines);
    appendLines(json, 0, lines, JSON.stringify);
    const jsonLines = measure(rules, json, lines);
    appendLines(combined, lines, 3 * lines, combinedLine);
    const long = measure(rules, combined, 3 * lines);
    return [
      timeRow('combined log', short),
      timeRow('JSON Lines', jsonLines),
      {
        measure: 'Peak memory, and with three times the lines',
        ours: `${short.megabytes.toFixed(0)} MB, ${long.megabytes.toFixed(0)} MB`,
        ...(!quick && { target: 'grows by under 20%', met: long.megabytes < 1.2 * short.megabytes }),
      },
    ];
  } finally {
    rmSync(folder, { recursive: true });
  }
}
