/** What the `fetch` wrapper must know of a request before it sends it. */

export type FetchInput = string | URL | Request;

const IDEMPOTENT_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE']);

export interface RequestFacts {
  readonly url: URL;
  /** In upper case. */
  readonly method: string;
  readonly signal: AbortSignal | undefined;
  readonly hasIdempotentMethod: boolean;
  /** False for a stream, which can be sent only once. */
  readonly isReplayable: boolean;
}

export function describeRequest(input: FetchInput, init: RequestInit): RequestFacts {
  const request = input instanceof Request ? input : undefined;
  const address = input instanceof Request ? input.url : String(input);
  // The URL's own error would repeat the text, and any password in it.
  if (!URL.canParse(address)) throw new TypeError('fetch needs an absolute URL');
  const method = (init.method ?? request?.method ?? 'GET').toUpperCase();
  const body: unknown = init.body ?? request?.body;
  return {
    url: new URL(address),
    method,
    signal: (init.signal === undefined ? request?.signal : init.signal) ?? undefined,
    hasIdempotentMethod: IDEMPOTENT_METHODS.has(method),
    isReplayable: typeof body !== 'object' || body === null || isBuffered(body),
  };
}

function isBuffered(body: object): boolean {
  return (
    ArrayBuffer.isView(body) || [ArrayBuffer, Blob, FormData, URLSearchParams].some((type) => body instanceof type)
  );
}
