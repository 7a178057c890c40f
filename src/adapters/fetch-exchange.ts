import { finished } from 'node:stream';
import { onAbort } from '../core/abort.js';
import { releaseBody } from '../core/failure.js';

/** The requests of one guarded `fetch`. Every response is either handed to the caller or released. */
export class Exchange {
  readonly #send: (signal: AbortSignal) => Promise<Response>;
  readonly #responses = new Map<Response, AbortController>();

  constructor(send: (signal: AbortSignal) => Promise<Response>) {
    this.#send = send;
  }

  async attempt(signal: AbortSignal): Promise<Response> {
    // A controller of its own, because the caller may abort the body when the attempt is long over.
    const controller = new AbortController();
    const unsubscribe = onAbort(signal, () => controller.abort(signal.reason));
    try {
      const response = await this.#send(controller.signal);
      if (signal.aborted) releaseBody(response);
      else this.#responses.set(response, controller);
      return response;
    } finally {
      unsubscribe();
    }
  }

  /** Releases all but the response that the caller gets, whose body goes on following the caller's signal. */
  close(kept: Response | undefined, signal: AbortSignal | undefined): void {
    for (const [response, controller] of this.#responses) {
      if (response !== kept) releaseBody(response);
      else if (signal !== undefined && response.body !== null) followUntilRead(response.body, signal, controller);
    }
  }
}

/** AbortSignal.any would be shorter, but on Node 20 it leaks into a long-lived signal with every call. */
function followUntilRead(body: ReadableStream, signal: AbortSignal, controller: AbortController): void {
  const abort = (): void => controller.abort(signal.reason);
  if (signal.aborted) return abort();
  // Node's types omit the web streams that `finished` accepts.
  finished(body as unknown as NodeJS.ReadableStream, onAbort(signal, abort));
}
