#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { reportFailure } from './output.js';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

const program = new Command('sentinel-flow')
  .description('Check, push and try out flow-control rules, and watch a fleet obey them.')
  .version(version);

// Each command adds itself with `program.command(...)`, loads what is heavy inside its action, and throws to fail.

program.parseAsync().catch(reportFailure);
