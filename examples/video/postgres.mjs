// A throwaway PostgreSQL on loopback, for the drill.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, cpSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { findProgram, PROGRAMS_FOLDER } from '../../scripts/programs.mjs';

// PostgreSQL refuses to run as root.
const NOBODY = { uid: 65_534, gid: 65_534 };
// Below the ephemeral range, so that no outgoing connection takes the port while the server is down.
const FIRST_PORT = 21_000;

async function freePort() {
  for (let port = FIRST_PORT + (process.pid % 5000); ; port++) {
    const probe = createServer().listen(port, '127.0.0.1');
    try {
      await once(probe, 'listening');
      await new Promise((resolve) => probe.close(resolve));
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

/** The folder of PostgreSQL's programs. Those in the checkout are copied if `user` cannot reach them, as under /root. */
function programsFor(user, folder) {
  const postgres = findProgram('postgres');
  const programs = dirname(realpathSync(postgres));
  if (!user || !postgres.startsWith(PROGRAMS_FOLDER)) return programs;
  if (spawnSync(postgres, ['--version'], { ...user, cwd: folder }).status === 0) return programs;
  cpSync(dirname(programs), join(folder, 'programs'), { recursive: true, verbatimSymlinks: true });
  return join(folder, 'programs', 'bin');
}

export async function startPostgres() {
  const user = process.getuid() === 0 ? NOBODY : undefined;
  const folder = mkdtempSync(join(tmpdir(), 'sentinel-flow-postgres-'));
  if (user) chownSync(folder, user.uid, user.gid);
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } };
  const port = await freePort();
  let server;

  process.once('exit', () => {
    server?.kill('SIGQUIT');
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });

  const programs = programsFor(user, folder);
  const data = join(folder, 'data');
  const settings = ['--pgdata', data, '--username', 'drill', '--auth', 'trust', '--encoding', 'UTF8', '--no-sync'];
  const init = spawnSync(join(programs, 'initdb'), settings, { ...options, encoding: 'utf8' });
  if (init.status !== 0) {
    const hint = user
      ? '\nUnder root it runs as nobody: install PostgreSQL, or put the checkout where that user can read it.'
      : '';
    throw new Error(`initdb failed: ${init.error?.message ?? init.stderr}${hint}`);
  }

  async function start() {
    const args = ['-D', data, '-h', '127.0.0.1', '-p', String(port), '-k', ''];
    server = spawn(join(programs, 'postgres'), args, { ...options, stdio: ['ignore', 'ignore', 'pipe'] });
    await new Promise((resolve, reject) => {
      let log = '';
      server.stderr.setEncoding('utf8').on('data', (text) => {
        log = (log + text).slice(-4000);
        if (log.includes('ready to accept connections')) resolve();
      });
      server.once('error', reject).once('exit', () => reject(new Error(`postgres ended:\n${log}`)));
    });
  }

  /** An immediate shutdown: no goodbye to clients, and crash recovery at the next start. */
  async function stop() {
    if (server.kill('SIGQUIT')) await once(server, 'exit');
  }

  await start();
  return { url: `postgres://drill@127.0.0.1:${port}/postgres?sslmode=disable`, start, stop };
}
