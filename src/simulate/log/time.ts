export interface LogTime {
  /** Unix ms. */
  readonly time: number;
  readonly isWholeSecond: boolean;
}

const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
const CLOCK = String.raw`(?<hour>\d\d):(?<minute>\d\d):(?<second>\d\d)(?:[.,](?<fraction>\d{1,9}))?`;
const ZONE = String.raw` ?(?:Z|UTC|GMT|(?<sign>[+-])(?<zoneHour>[01]\d):?(?<zoneMinute>[0-5]\d)?)?`;
const APACHE = new RegExp(String.raw`^(?<day>\d\d?)/(?<month>[a-z]{3})/(?<year>\d{4})[: ]${CLOCK}${ZONE}$`, 'i');
const ISO = new RegExp(String.raw`^(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)[T ]${CLOCK}${ZONE}$`, 'i');
const YEAR_10000 = Date.UTC(10_000, 0);

export function fromUnixMs(time: number, isWholeSecond = false): LogTime | undefined {
  return time >= 0 && time < YEAR_10000 ? { time, isWholeSecond } : undefined;
}

/** Unix time in seconds, ms, µs or ns. For any date from 1974 on, its size tells the unit. */
export function fromUnixTime(value: number): LogTime | undefined {
  if (value < 1e11) return fromUnixMs(value * 1000, Number.isInteger(value));
  return fromUnixMs(value < 1e14 ? value : value < 1e17 ? value / 1e3 : value / 1e6);
}

/** Apache's `10/Oct/2030:13:55:36 -0700` or ISO 8601. With no zone it is UTC, wherever the simulation runs. */
export function fromTimeText(text: string): LogTime | undefined {
  const parts = (APACHE.exec(text) ?? ISO.exec(text))?.groups;
  if (!parts) return undefined;
  const { year, month = '', day, hour, minute, second, fraction, sign, zoneHour = 0, zoneMinute = 0 } = parts;
  const monthIndex = month.length === 3 ? MONTHS.indexOf(month.toLowerCase()) : Number(month) - 1;
  const date = new Date(Date.UTC(Number(year), monthIndex, Number(day)));
  // A second of 60 is a leap second.
  if (date.getUTCMonth() !== monthIndex || Number(hour) > 23 || Number(minute) > 59 || Number(second) > 60)
    return undefined;
  const offset = (sign === '-' ? -1 : 1) * (Number(zoneHour) * 60 + Number(zoneMinute));
  const seconds = (Number(hour) * 60 + Number(minute) - offset) * 60 + Number(second);
  return fromUnixMs(date.getTime() + seconds * 1000 + Number(`0.${fraction ?? 0}e3`), fraction === undefined);
}
