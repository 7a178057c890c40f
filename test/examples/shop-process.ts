import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

const MAIN = fileURLToPath(new URL('../../examples/shop/main.mjs', import.meta.url));

/** Starts the demo as `npm start` does, with its output piped. */
export function startDemo(...args: string[]) {
  const child = spawn(process.execPath, [MAIN, ...args], { timeout: 100_000, killSignal: 'SIGKILL' });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  return { child, output, ended: once(child, 'close').then(([code]) => ({ code, ...output })) };
}
