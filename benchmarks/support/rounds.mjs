// Runs each contender in a process of its own, so that none warms or pollutes another's code, in interleaved rounds,
// so that drift in the machine falls on all alike.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** `worker` takes a contender's name and prints an object of numbers as JSON. Gives each one's results by round. */
export async function compare(worker, contenders, rounds) {
  const samples = new Map(contenders.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const name of contenders) {
      const args = ['--expose-gc', fileURLToPath(worker), name];
      const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 120_000 });
      samples.get(name).push(JSON.parse(stdout));
    }
  }
  return Object.fromEntries(samples);
}

export function medianOf(rounds, key) {
  return median(rounds.map((round) => round[key]));
}

/**
 * A table row for a figure that should be at most `atMost` times the peer's. The ratio is the median of each round's,
 * because a shared machine's speed can double between rounds.
 */
export function ratioRow(measure, { key, unit = key, ours, peer, peerName, atMost }) {
  const show = (rounds) => `${Math.round(medianOf(rounds, key)).toLocaleString('en-US')} ${unit}`;
  const ratio = median(ours.map((round, index) => round[key] / peer[index][key]));
  return {
    measure,
    ours: `${show(ours)} (${ratio.toFixed(ratio < 0.1 ? 3 : 2)}x)`,
    peer: `${peerName}: ${show(peer)}`,
    ...(atMost !== undefined && { target: `${Number(atMost.toFixed(2))}x`, met: ratio <= atMost }),
  };
}
