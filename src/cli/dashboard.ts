import { once } from 'node:events';
import { Option, type Command } from 'commander';
import { fleetCommand, stopSignal, withFleet, type FleetOptions } from './fleet.js';
import { jsonOption, wholeNumber } from './options.js';
import { printJson, printLines } from './output.js';

interface DashboardOptions extends FleetOptions {
  readonly port?: number;
  readonly host?: string;
  readonly allowHost?: string[];
  readonly token?: string;
  readonly readOnly?: boolean;
}

export function registerDashboard(program: Command): void {
  fleetCommand(program, 'dashboard')
    .summary('serve the web console')
    .description("Serve the fleet's web console, and print the link that opens it. Stop it with Ctrl+C.")
    .option('--port <port>', 'the port (default: 8710; 0 picks a free one)', wholeNumber(0, 65_535))
    .option('--host <address>', 'where to listen (default: 127.0.0.1); beyond loopback it needs --allow-host')
    .option('--allow-host <names...>', 'the names by which browsers on other machines reach it')
    .addOption(
      new Option('--token <token>', '16 characters or more (default: a random one)').env('SENTINEL_DASHBOARD_TOKEN'),
    )
    .option('--read-only', 'show everything and change nothing')
    .addOption(jsonOption())
    .action((options: DashboardOptions) =>
      withFleet(options, async (cluster) => {
        const { port, host, allowHost, token, readOnly } = options;
        const { Dashboard } = await import('../dashboard/index.js');
        const dashboard = new Dashboard(cluster, { token, readOnly, allowedHosts: allowHost });
        // A wrong address fails here, and not in the browser.
        await cluster.instances();
        const stop = stopSignal();
        const link = await dashboard.listen({ port, host });
        // A token that was given is a standing secret, and stays out of logs.
        const url = token === undefined ? link : link.split('#')[0]!;
        if (options.json) printJson({ url });
        else printLines([`The console of "${options.namespace}"${readOnly ? ', read-only' : ''}: ${url}`]);
        if (!stop.aborted) await once(stop, 'abort');
        await dashboard.close();
      }),
    );
}
