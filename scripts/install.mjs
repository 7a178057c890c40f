// Installs the dependencies if they are missing, so that any npm script works first thing in a fresh clone.
import { execSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const { dependencies, devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const names = Object.keys({ ...dependencies, ...devDependencies });

if (names.some((name) => !existsSync(`node_modules/${name}`))) {
  console.error('Installing dependencies...');
  execSync('npm ci --include=dev --ignore-scripts', { stdio: ['ignore', process.stderr, process.stderr] });
}
