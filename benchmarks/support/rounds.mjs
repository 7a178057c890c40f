// Runs each contender in a process of its own, so that none warms or pollutes another's code, in interleaved rounds,
// so that drift in the machine falls on all alike.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** `worker` takes a contender's name and prints an object of numbers as JSON. Gives each contender's medians. */
export async function compare(worker, contenders, rounds) {
  const samples = new Map(contenders.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const name of contenders) {
      const args = ['--expose-gc', fileURLToPath(worker), name];
      const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 120_000 });
      samples.get(name).push(JSON.parse(stdout));
    }
  }
  const medians = (runs) =>
    Object.fromEntries(Object.keys(runs[0]).map((key) => [key, median(runs.map((run) => run[key]))]));
  return Object.fromEntries([...samples].map(([name, runs]) => [name, medians(runs)]));
}

/** A table row for a figure that should be at most `atMost` times the peer's. */
export function ratioRow(measure, unit, ours, peerName, peer, atMost) {
  const show = (value) => `${Math.round(value).toLocaleString('en-US')} ${unit}`;
  return {
    measure,
    ours: `${show(ours)} (${(ours / peer).toFixed(2)}x)`,
    peer: `${peerName}: ${show(peer)}`,
    ...(atMost !== undefined && { target: `${Number(atMost.toFixed(2))}x`, met: ours / peer <= atMost }),
  };
}
