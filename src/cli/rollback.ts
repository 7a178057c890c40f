import type { Command } from 'commander';
import { withFleet } from './fleet.js';
import { wholeNumber } from './options.js';
import { carryOut, planningCommand, readable, type PlanOptions } from './rollout.js';

const UNSHARING = '; to give the processes their own rules back, push a file that holds {} with --replace';

export function registerRollback(program: Command): void {
  planningCommand(program, 'rollback')
    .summary('go back to an earlier version')
    .description('Store an earlier version of the shared rules, whole, as a new version. A second rollback undoes it.')
    .argument('[version]', 'one from `history`; by default the one before the current', wholeNumber(1))
    .action((version: number | undefined, options: PlanOptions) =>
      withFleet(options, async (cluster) => {
        const [current, history] = await Promise.all([readable(cluster), cluster.history()]);
        const target = history.find((revision) =>
          version === undefined ? revision.version < (current?.version ?? Infinity) : revision.version === version,
        );
        if (!target) {
          const wanted = version === undefined ? `earlier version${current ? UNSHARING : ''}` : `version ${version}`;
          throw new Error(`the history holds no ${wanted}`);
        }
        const write = (ifVersion: number | undefined): Promise<{ version: number }> =>
          cluster.rollback(target.version, { ifVersion, note: options.note });
        await carryOut(cluster, { current, next: target.rules, warnings: [], write }, options);
      }),
    );
}
