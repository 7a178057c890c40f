// Finds the programs that tests, examples and benchmarks start. get-program.mjs fetches the missing ones.
import { accessSync, constants, existsSync, readdirSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const PROGRAMS_FOLDER = fileURLToPath(new URL('../.programs', import.meta.url));

/** The variable that overrides the search: REDIS_SERVER for redis-server. */
export function overrideOf(name) {
  return name.toUpperCase().replaceAll('-', '_');
}

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Debian keeps PostgreSQL off PATH, in a folder for each version. Newest first. */
export function debianPostgresFolders(root) {
  const versions = join(root, 'usr/lib/postgresql');
  if (!existsSync(versions)) return [];
  return readdirSync(versions)
    .sort((a, b) => b - a)
    .map((version) => join(versions, version, 'bin'));
}

/** The program's path, or undefined. */
export function locateProgram(name) {
  const override = process.env[overrideOf(name)];
  if (override) {
    if (!isExecutable(override)) throw new Error(`${overrideOf(name)} is ${override}, which is not a program`);
    return override;
  }
  const fetched = existsSync(PROGRAMS_FOLDER) ? readdirSync(PROGRAMS_FOLDER) : [];
  return [
    ...(process.env.PATH ?? '').split(delimiter).filter(Boolean),
    ...debianPostgresFolders('/'),
    ...fetched.map((folder) => join(PROGRAMS_FOLDER, folder, 'bin')),
  ]
    .map((folder) => join(folder, name))
    .find(isExecutable);
}

/** The path of `redis-server`, `chromium`, `postgres`, or a program that comes with one, such as `initdb`. */
export function findProgram(name) {
  const path = locateProgram(name);
  if (path) return path;
  throw new Error(`${name} was not found. Install it, set ${overrideOf(name)}, or see scripts/get-program.mjs`);
}
