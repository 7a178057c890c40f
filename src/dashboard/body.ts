import type { IncomingMessage } from 'node:http';
import { HttpError } from './http-error.js';

const MAX_BODY_BYTES = 10 * 1024 * 1024;
const BODY_TIMEOUT_MS = 30_000;
const JSON_TYPE = /^application\/([\w.-]+\+)?json\s*(;|$)/i;

export type Body = Readonly<Record<string, unknown>>;

/** The request's JSON object, also where a framework's body parser has already read it. */
export async function readBody(request: IncomingMessage & { body?: unknown }): Promise<Body> {
  if (!JSON_TYPE.test(request.headers['content-type'] ?? '')) throw new HttpError(415, 'The body must be JSON.');
  if (Number(request.headers['content-length']) > MAX_BODY_BYTES) throw tooLarge();

  const raw = request.readableEnded ? request.body : await collect(request);
  const body = typeof raw === 'string' || Buffer.isBuffer(raw) ? parse(raw.toString()) : raw;
  if (typeof body !== 'object' || body === null) throw new HttpError(400, 'The body must be a JSON object.');
  return body as Body;
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new HttpError(400, 'The body is not valid JSON.');
  }
}

function collect(request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;
    const timer = setTimeout(() => fail(new HttpError(408, 'The body took too long.')), BODY_TIMEOUT_MS).unref();
    const fail = (error: Error): void => {
      clearTimeout(timer);
      request.off('data', take);
      reject(error);
    };
    const take = (chunk: Buffer): void => {
      length += chunk.length;
      if (length > MAX_BODY_BYTES) fail(tooLarge());
      else chunks.push(chunk);
    };
    request.on('data', take).on('error', fail);
    request.on('end', () => {
      clearTimeout(timer);
      resolve(Buffer.concat(chunks));
    });
  });
}

function tooLarge(): HttpError {
  return new HttpError(413, `The body is larger than ${MAX_BODY_BYTES / 1024 / 1024} MB.`);
}
