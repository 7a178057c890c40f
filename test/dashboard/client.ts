import { request, type IncomingHttpHeaders } from 'node:http';
import { text } from 'node:stream/consumers';

export const TOKEN = 'a-token-for-the-tests';

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  body: any;
}

/** Talks to a console as its page does. It uses node:http because fetch cannot set Host. */
export function clientOf(link: string) {
  const base = new URL(link);
  const send = (method: string, path: string, body?: unknown, headers: Record<string, string | undefined> = {}) =>
    new Promise<Reply>((resolve, reject) => {
      const all = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json', ...headers };
      const given = Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
      const options = { method, path: base.pathname + path, headers: given, agent: false };
      request(base.origin, options, (response) => {
        const isJson = response.headers['content-type']?.includes('json');
        text(response).then((content) => {
          resolve({
            status: response.statusCode!,
            headers: response.headers,
            body: isJson ? JSON.parse(content) : content,
          });
        }, reject);
      })
        .on('error', reject)
        .end(typeof body === 'object' ? JSON.stringify(body) : body);
    });
  const get = (path: string, headers?: Record<string, string | undefined>) => send('GET', path, undefined, headers);
  const post = (path: string, body: unknown, headers?: Record<string, string | undefined>) =>
    send('POST', path, body, headers);
  const read = async (path: string) => (await get(`api/${path}`)).body;
  const save = async (rules: object) =>
    post('api/rules', { text: JSON.stringify(rules), ifVersion: (await read('rules')).version });
  return { get, post, read, save };
}
