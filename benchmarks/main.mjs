// npm run bench -- [SUITE...] [--quick]: runs the suites in benchmarks/suites/ and prints a Markdown table for each.
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';

const { values, positionals } = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true });
const known = readdirSync(new URL('suites/', import.meta.url)).map((file) => basename(file, '.mjs'));
const unknown = positionals.filter((name) => !known.includes(name));
if (unknown.length > 0) {
  console.error(`No suite is called ${unknown.join(' or ')}. The suites are ${known.join(', ')}.`);
  process.exit(2);
}

function table(rows) {
  const verdict = (met) => (met === undefined ? '' : met ? 'yes' : 'NO');
  const lines = [
    ['Measure', 'sentinel-flow', 'Peer', 'Target', 'Met'],
    ...rows.map(({ measure, ours, peer = '', target = '', met }) => [measure, ours, peer, target, verdict(met)]),
  ];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((cells) => cells[column].length)));
  const rule = widths.map((width) => '-'.repeat(width));
  return lines
    .toSpliced(1, 0, rule)
    .map((cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`)
    .join('\n');
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}, ${process.platform}`);
for (const name of positionals.length > 0 ? positionals : known) {
  const { title, run } = await import(`./suites/${name}.mjs`);
  console.log(`\n## ${title}\n`);
  console.log(table(await run({ quick: values.quick ?? false })));
}
