import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));

let installed: Promise<string> | undefined;

/**
 * A project outside the checkout that has installed the packed tarball, and nothing else, as a user would.
 * It is made once a run and removed at exit. The tarball lies in it.
 */
export function packedProject(): Promise<string> {
  return (installed ??= install());
}

async function install(): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'sentinel-flow-packed-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name: 'consumer', private: true }));
  const tarball = await npm(CHECKOUT, 'pack', '--silent', '--pack-destination', folder);
  await npm(folder, 'install', '--no-audit', '--no-fund', '--prefer-offline', `./${tarball}`);
  return folder;
}

/** Gives the last line that npm printed. */
async function npm(cwd: string, ...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)('npm', args, { cwd });
  return stdout.trim().split('\n').at(-1)!;
}
