import { causesOf, isBlocked, isObject, isTransientStatus, statusOf } from '../core/failure.js';

/** Node's and undici's codes for a connection that failed or stalled. ENOTFOUND is a wrong name, so it is not here. */
const CONNECTION_CODES = new Set<unknown>([
  'EAI_AGAIN',
  'ECONNABORTED',
  'ECONNREFUSED',
  'ECONNRESET',
  'EHOSTDOWN',
  'EHOSTUNREACH',
  'ENETDOWN',
  'ENETRESET',
  'ENETUNREACH',
  'EPIPE',
  'ERR_SOCKET_CONNECTION_TIMEOUT',
  'ESOCKETTIMEDOUT',
  'ETIMEDOUT',
  'UND_ERR_BODY_TIMEOUT',
  'UND_ERR_CONNECT_TIMEOUT',
  'UND_ERR_HEADERS_TIMEOUT',
  'UND_ERR_SOCKET',
]);

/**
 * The default `retryOn`: timeouts, connection errors, and the statuses 408, 429, 500, 502, 503 and 504.
 * It looks through `cause`; the outermost error that is a block or has a status decides.
 */
export function isTransient(error: unknown): boolean {
  for (const cause of causesOf(error)) {
    if (isBlocked(cause)) return false;
    const status = statusOf(cause);
    if (status !== undefined && status >= 400) return isTransientStatus(status);
    if (isObject(cause) && (cause.name === 'TimeoutError' || CONNECTION_CODES.has(cause.code))) return true;
  }
  return false;
}
