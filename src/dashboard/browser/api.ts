import type { Failure, Point, Review, RuleText, Saved, State, VersionRow } from '../protocol.js';

const READ_TIMEOUT_MS = 8000;
const WRITE_TIMEOUT_MS = 30_000;
const TOKEN_KEY = `sentinel-flow token ${location.pathname}`;
// An application's JSON parser lets this type by, so its size limit does not apply to a large rule set.
const BODY_TYPE = 'application/vnd.sentinel-flow+json';

/** The server refused; `status` is 0 when it did not answer. */
class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function failedWith(error: unknown, status: number): boolean {
  return error instanceof ApiError && error.status === status;
}

export function hasToken(): boolean {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

export function keepToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token.replace(/[^\x21-\x7e]/g, ''));
}

async function request<T>(path: string, body?: object): Promise<T> {
  const response = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET',
    headers: {
      authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY) ?? ''}`,
      ...(body && { 'content-type': BODY_TYPE }),
    },
    ...(body && { body: JSON.stringify(body) }),
    signal: AbortSignal.timeout(body ? WRITE_TIMEOUT_MS : READ_TIMEOUT_MS),
  }).catch(() => {
    throw new ApiError(0, 'The console’s server does not answer.');
  });
  if (response.ok) return (await response.json()) as T;
  const failure = (await response.json().catch(() => undefined)) as Failure | undefined;
  throw new ApiError(response.status, failure?.error ?? `The server answered with status ${response.status}.`);
}

export const api = {
  state: () => request<State>('state'),
  series: (resource: string | undefined) =>
    request<Point[]>(resource === undefined ? 'series' : `series?${new URLSearchParams({ resource }).toString()}`),
  rules: () => request<RuleText>('rules'),
  history: () => request<VersionRow[]>('history'),
  reviewText: (text: string) => request<Review>('review', { text }),
  reviewRollback: (version: number) => request<Review>(`review?version=${version}`),
  save: (text: string, ifVersion: number, note: string) => request<Saved>('rules', { text, ifVersion, note }),
  rollback: (version: number, ifVersion: number) => request<Saved>('rollback', { version, ifVersion }),
  setSwitch: (name: string, on: boolean) => request<Saved>('switch', { name, on }),
};
