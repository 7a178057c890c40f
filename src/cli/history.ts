import type { Command } from 'commander';
import { fleetCommand, withFleet, type FleetOptions } from './fleet.js';
import { jsonOption } from './options.js';
import { columns, printJson, printLines } from './output.js';
import { countRules, countsInWords } from './validate.js';

export function registerHistory(program: Command): void {
  fleetCommand(program, 'history')
    .summary('list past versions of the rules')
    .description('List the kept versions of the shared rules, newest first.')
    .addOption(jsonOption())
    .action(async (options: FleetOptions) => {
      const history = await withFleet(options, (cluster) => cluster.history());
      const versions = history.map(({ rules, ...revision }) => ({ ...revision, counts: countRules(rules) }));
      if (options.json) return printJson({ versions });
      if (versions.length === 0) return printLines([`Nothing has been pushed to "${options.namespace}".`]);
      const rows = versions.map(({ version, time, host, counts, note = '' }) => {
        return [String(version), `${new Date(time).toISOString().slice(0, 19)}Z`, host, countsInWords(counts), note];
      });
      printLines(columns([['VERSION', 'TIME', 'FROM', 'RULES', 'NOTE'], ...rows]));
    });
}
