import type { CallOptions } from '../../index.js';
import type { LineReader } from './access-line.js';
import type { Names } from './names.js';
import { fromTimeText, fromUnixMs, fromUnixTime, type LogTime } from './time.js';

/** What we read, each with its names in the logs of nginx, pino and Caddy and in our own. The first name wins. */
const FIELD_NAMES = {
  timeMs: ['timems'],
  time: ['msec', 'time', 'timestamp', '@timestamp', 'ts', 'timeiso8601', 'timelocal'],
  resource: ['resource'],
  request: ['request'],
  method: ['method', 'requestmethod'],
  path: ['path', 'requesturi', 'url', 'uri'],
  client: ['client', 'clientip', 'ip', 'remoteaddr', 'remoteaddress', 'remoteip'],
  status: ['status', 'statuscode'],
  failed: ['failed'],
  durationMs: ['durationms', 'responsetime'],
  durationSec: ['requesttime'],
  args: ['args'],
  origin: ['origin'],
  entrance: ['entrance'],
  group: ['group'],
  count: ['count'],
  priority: ['priority'],
  inbound: ['inbound'],
};
type Fields = { [Field in keyof typeof FIELD_NAMES]?: unknown };

const FIELDS_BY_NAME = new Map(
  Object.entries(FIELD_NAMES).flatMap(([field, names]) =>
    names.map((name, rank) => [name, { field: field as keyof Fields, rank }] as const),
  ),
);
const NESTS = new Set(['req', 'res', 'request', 'response']);
const PRIORITIES = ['low', 'normal', 'high'] as const;
const MAX_DURATION_MS = 24 * 3_600_000;

function fieldsOf(record: object): Fields {
  const fields: Fields = {};
  const ranks: Partial<Record<keyof Fields, number>> = {};
  const objects = [record];
  for (const object of objects) {
    for (const [key, value] of Object.entries(object) as [string, unknown][]) {
      if (value === null || value === '' || value === '-') continue;
      const name = FIELDS_BY_NAME.has(key) ? key : key.toLowerCase().replace(/[_-]/g, '');
      const known = FIELDS_BY_NAME.get(name);
      if (typeof value === 'object' && !Array.isArray(value)) {
        if (object === record && NESTS.has(name)) objects.push(value);
      } else if (known && known.rank < (ranks[known.field] ?? Infinity)) {
        fields[known.field] = value;
        ranks[known.field] = known.rank;
      }
    }
  }
  return fields;
}

/** nginx quotes its numbers. */
function numberOf(value: unknown): number {
  return typeof value === 'number' || (typeof value === 'string' && /^ *\d+(\.\d+)? *$/.test(value))
    ? Number(value)
    : NaN;
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' ? value : typeof value === 'number' ? String(value) : undefined;
}

function isTrue(value: unknown): boolean {
  return value === true || textOf(value)?.toLowerCase() === 'true';
}

function timeOf({ timeMs, time }: Fields): LogTime | undefined {
  if (timeMs !== undefined) return fromUnixMs(numberOf(timeMs));
  return typeof time === 'string' && Number.isNaN(numberOf(time))
    ? fromTimeText(time.trim())
    : fromUnixTime(numberOf(time));
}

function resourceOf({ resource, request, method, path }: Fields, names: Names): string | undefined {
  if (resource !== undefined) return textOf(resource);
  if (typeof method === 'string' && typeof path === 'string')
    return names.resource(`${method.trim().toUpperCase()} ${path.trim()}`);
  return typeof request === 'string' ? names.resource(request) : undefined;
}

function optionsOf(fields: Fields, client: string | undefined): CallOptions {
  return {
    inbound: fields.inbound === undefined || isTrue(fields.inbound),
    // To nginx, `args` is the query string.
    args: Array.isArray(fields.args) ? fields.args : [client],
    origin: textOf(fields.origin),
    entrance: textOf(fields.entrance),
    group: textOf(fields.group),
    count: fields.count === undefined ? undefined : numberOf(fields.count),
    priority: PRIORITIES.find((priority) => priority === textOf(fields.priority)?.toLowerCase()),
  };
}

/** The reader of JSON Lines. */
export function jsonLineReader(names: Names): LineReader {
  return (line) => {
    let record: object;
    try {
      record = JSON.parse(line) as object;
    } catch {
      return 'it is not valid JSON';
    }
    const fields = fieldsOf(record);
    const time = timeOf(fields);
    if (!time) return 'it has no time that can be read';
    const resource = resourceOf(fields, names);
    if (resource === undefined) return 'it has no resource, and no method and path';
    const duration = fields.durationMs ?? fields.durationSec;
    const durationMs =
      duration === undefined ? undefined : numberOf(duration) * (fields.durationMs === undefined ? 1000 : 1);
    if (durationMs !== undefined && !(durationMs >= 0 && durationMs <= MAX_DURATION_MS)) {
      return 'its duration is not a number from 0 to 24 hours';
    }
    const address = textOf(fields.client);
    const client = address === undefined ? undefined : names.client(address);
    const options = optionsOf(fields, client);
    if (options.count !== undefined && !(options.count >= 0 && options.count < Infinity))
      return 'its count is not a number >= 0';
    return {
      time: time.time,
      isWholeSecond: time.isWholeSecond,
      resource,
      client: client ?? options.origin ?? textOf(options.args?.[0]),
      options,
      durationMs,
      failed: fields.failed === undefined ? numberOf(fields.status) >= 500 : isTrue(fields.failed),
    };
  };
}
