import type { Request } from '../request.js';
import type { Names } from './names.js';
import { remembering } from './remembering.js';
import { fromTimeText } from './time.js';

/** Reads one line, or says why it cannot. */
export type LineReader = (line: string) => Request | string;

// What the common and combined formats share. All that follows the status is left alone.
const TIME_REQUEST_STATUS = /\[([^\][]{19,40})\]\s+"((?:[^"\\]|\\.)*)"\s+(\d{3}|-)(?!\S)/;
const ESCAPES = /(?:\\x[\da-f]{2})+|\\["\\]/gi;

/** Apache writes a quote as `\"` and nginx as `\x22`. Both write other scripts as the `\x` bytes of UTF-8. */
function unescaped(text: string): string {
  if (!text.includes('\\')) return text;
  return text.replace(ESCAPES, (run) =>
    run.length === 2 ? run[1]! : Buffer.from(run.replace(/\\x/gi, ''), 'hex').toString(),
  );
}

/** The reader of Apache's and nginx's common and combined formats. */
export function accessLineReader(names: Names): LineReader {
  const readTime = remembering(fromTimeText);
  return (line) => {
    const match = TIME_REQUEST_STATUS.exec(line);
    if (!match) return 'it is neither a line of a common or combined access log nor a JSON object';
    const time = readTime(match[1]!);
    if (!time) return 'its time cannot be read';
    const resource = names.resource(unescaped(match[2]!));
    if (resource === undefined) return 'it holds no HTTP request';
    const client = names.client(line.slice(0, match.index));
    return {
      time: time.time,
      isWholeSecond: time.isWholeSecond,
      resource,
      client: client === '-' || client === '' ? undefined : client,
      durationMs: undefined,
      failed: Number(match[3]) >= 500,
    };
  };
}
