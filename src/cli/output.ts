import { messageOf, printable } from '../core/text.js';

/** Writes lines for people. Each is made printable, since names come from outsiders. */
export function printLines(lines: readonly string[], stream: NodeJS.WriteStream = process.stdout): void {
  stream.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

/** Writes one JSON value on one line. The escapes of `printable` are JSON's own, so the value is unchanged. */
export function printJson(value: unknown): void {
  printLines([JSON.stringify(value)]);
}

/** One message, no stack trace, and a non-zero exit. */
export function reportFailure(error: unknown): void {
  printLines(`error: ${messageOf(error)}`.split('\n'), process.stderr);
  process.exitCode = 1;
}
