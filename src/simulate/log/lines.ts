import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';

export const MAX_LINE_LENGTH = 65_536;
const GZIP_FIRST_BYTE = 0x1f;

/** The bytes themselves, or unpacked. A pipe has no file name to go by, and no text begins as gzip does. */
async function unpacked(bytes: AsyncIterable<Buffer>): Promise<AsyncIterable<Buffer>> {
  const chunks = bytes[Symbol.asyncIterator]();
  const first = await chunks.next();
  async function* all(): AsyncGenerator<Buffer> {
    if (first.done) return;
    yield first.value;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  if (first.done || first.value[0] !== GZIP_FIRST_BYTE) return all();
  // A failure reaches the reader through the last stream.
  return pipeline(Readable.from(all()), createGunzip({ chunkSize: 65_536 }), () => {});
}

/** Lines, in batches. Unlike `readline`, it keeps only the start of a line past the limit, however long that runs. */
export async function* readLines(bytes: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  const decoder = new TextDecoder();
  let rest = '';
  let endedInReturn = false;
  for await (const chunk of await unpacked(bytes)) {
    const text = decoder.decode(chunk, { stream: true });
    const lines = (endedInReturn && text.startsWith('\n') ? text.slice(1) : text).split(/\r\n?|\n/);
    endedInReturn = text.endsWith('\r');
    lines[0] = rest.length > MAX_LINE_LENGTH ? rest : rest + lines[0]!;
    rest = lines.pop()!;
    yield lines;
  }
  if (rest !== '') yield [rest];
}
