import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export interface Content {
  readonly type: string;
  readonly body: Buffer | string;
}

const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
};

/** The file served at this path. Paths are looked up in a list, and never joined to a folder. */
export async function readAsset(path: string): Promise<Content | undefined> {
  const file = (await listAssets()).get(path);
  const type = file && TYPES[extname(file)];
  return type ? { type, body: await readFile(file) } : undefined;
}

async function listAssets(): Promise<Map<string, string>> {
  const require = createRequire(import.meta.url);
  const folder = fileURLToPath(new URL('browser', import.meta.url));
  const names = await readdir(folder);
  return new Map([
    ['/', join(folder, 'index.html')],
    ['/assets/uplot.js', require.resolve('uplot/dist/uPlot.iife.min.js')],
    ['/assets/uplot.css', require.resolve('uplot/dist/uPlot.min.css')],
    ...names.map((name) => [`/assets/${name}`, join(folder, name)] as const),
  ]);
}
