// Compiles src/ into a fresh dist/. Run through npm, which puts tsc on PATH.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync } from 'node:fs';

function compile(project) {
  const { status } = spawnSync(`tsc --project ${project}`, { shell: true, stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}

rmSync('dist', { recursive: true, force: true });
compile('.');
compile('src/dashboard/browser');
cpSync('src/dashboard/browser', 'dist/dashboard/browser', {
  recursive: true,
  filter: (path) => !/\.(ts|json)$/.test(path),
});
chmodSync('dist/cli/main.js', 0o755);
