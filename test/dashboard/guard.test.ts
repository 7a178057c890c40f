import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect } from 'chai';
import express from 'express';
import express4 from 'express4';
import { Sentinel } from 'sentinel-flow';
import { Dashboard, type DashboardOptions } from 'sentinel-flow/dashboard';
import { clientOf, TOKEN } from './client.js';

const TURN_ON = { name: 'sale', on: true };

describe('the console’s server', () => {
  let sentinel: Sentinel;
  let cleanups: (() => unknown)[];

  beforeEach(() => {
    sentinel = new Sentinel();
    cleanups = [];
  });
  afterEach(() => Promise.all(cleanups.map((cleanup) => cleanup())));

  function dashboardWith(options: DashboardOptions = {}) {
    const dashboard = new Dashboard(sentinel, { token: TOKEN, ...options });
    cleanups.push(() => dashboard.close());
    return dashboard;
  }

  const listening = async (options?: DashboardOptions) => clientOf(await dashboardWith(options).listen({ port: 0 }));

  async function served(listener: RequestListener, path = '/') {
    const server = createServer(listener).listen(0, '127.0.0.1');
    await once(server, 'listening');
    cleanups.push(() => server.close());
    return clientOf(`http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`);
  }

  describe('access', () => {
    const refusals: [string, number, Record<string, string | undefined>][] = [
      ['no token', 401, { authorization: undefined }],
      ['a wrong token', 401, { authorization: `Bearer ${TOKEN}x` }],
      ['the start of the token', 401, { authorization: `Bearer ${TOKEN.slice(0, -1)}` }],
      ['a foreign origin', 403, { origin: 'https://elsewhere.example' }],
      ['the origin of another port', 403, { origin: 'http://127.0.0.1:1' }],
      ['an opaque origin', 403, { origin: 'null' }],
      ['a foreign host', 403, { host: 'elsewhere.example', origin: 'http://elsewhere.example' }],
      ['a host that only begins like loopback', 403, { host: '127.0.0.1.elsewhere.example' }],
    ];
    for (const [what, status, headers] of refusals) {
      it(`shows and changes nothing for ${what}`, async () => {
        const client = await listening();
        const { version } = await client.read('rules');
        const replies = [
          await client.get('api/state', headers),
          await client.post('api/switch', TURN_ON, headers),
          await client.post(
            'api/rules',
            { text: JSON.stringify({ switches: [TURN_ON] }), ifVersion: version },
            headers,
          ),
          await client.post('api/rollback', { version, ifVersion: version }, headers),
        ];
        expect(replies.map((reply) => reply.status)).to.eql([status, status, status, status]);
        expect(sentinel.isOn('sale')).to.equal(false);
      });
    }

    it('listens on loopback with a fresh token unless told otherwise', async () => {
      const [one, other] = [dashboardWith({ token: undefined }), dashboardWith({ token: undefined })];
      const link = await one.listen({ port: 0 });
      expect(link).to.match(/^http:\/\/127\.0\.0\.1:\d+\/#token=[\w-]{32}$/);
      expect(one.token).not.to.equal(other.token);
      const reply = await clientOf(link).get('api/state', { authorization: `Bearer ${one.token}` });
      expect(reply.status).to.equal(200);
    });

    it('refuses to listen beyond loopback without allowed hosts', async () => {
      const error = await dashboardWith()
        .listen({ host: '0.0.0.0', port: 0 })
        .catch((thrown) => thrown);
      expect(error).to.be.instanceOf(TypeError).with.property('message').that.includes('allowed hosts');
    });

    it('answers another machine only once it has allowed hosts, whatever Host that machine sends', async () => {
      const fromAfar = (dashboard: Dashboard) =>
        served((request, response) => {
          Object.defineProperty(request.socket, 'remoteAddress', { value: '192.0.2.7' });
          dashboard.handler(request, response);
        });
      expect((await (await fromAfar(dashboardWith())).get('api/state')).status).to.equal(403);

      const client = await fromAfar(dashboardWith({ allowedHosts: ['Ops.example'] }));
      const origin = 'https://ops.example';
      expect((await client.get('api/state', { host: 'ops.example', origin })).status).to.equal(200);
      expect((await client.get('api/state', { origin })).status, 'a proxy rewrote Host').to.equal(200);
      expect((await client.get('api/state', { host: 'other.example' })).status).to.equal(403);
    });

    it('changes nothing when read-only', async () => {
      const client = await listening({ readOnly: true });
      expect((await client.post('api/switch', TURN_ON)).status).to.equal(403);
      expect((await client.save({ switches: [TURN_ON] })).status).to.equal(403);
      expect((await client.post('api/rollback', {})).status).to.equal(403);
      expect(await client.read('state')).to.include({ readOnly: true });
      expect(sentinel.isOn('sale')).to.equal(false);
    });

    it('changes nothing once closed', async () => {
      const dashboard = dashboardWith();
      const client = await served(dashboard.handler);
      await dashboard.close();
      expect((await client.post('api/switch', TURN_ON)).status).to.equal(503);
    });

    it('does not go on to listen when it is closed meanwhile', async () => {
      const dashboard = dashboardWith();
      const outcome = dashboard.listen({ port: 0 }).catch((error) => error.message);
      await dashboard.close();
      expect(await outcome).to.include('after close');
    });

    it('refuses bad options without repeating a secret', () => {
      expect(() => dashboardWith({ token: 'hunter2' })).to.throw(TypeError, /^(?!.*hunter2)token must be/);
      expect(() => dashboardWith({ allowedHosts: ['https://ops.example'] })).to.throw(TypeError, 'no scheme');
      expect(() => dashboardWith({ basePath: 'ops' })).to.throw(TypeError, 'basePath');
      expect(() => dashboardWith({ readonly: true } as never)).to.throw(TypeError, 'no option "readonly"');
      expect(() => new Dashboard('redis://:hunter2@host' as never)).to.throw(TypeError, /^(?!.*hunter2)A Dashboard/);
    });
  });

  describe('requests', () => {
    it('serves the page and all that it links to itself, under a strict policy', async () => {
      const client = await listening();
      const page = await client.get('', { authorization: undefined });
      expect(page.headers['content-security-policy'])
        .to.include("default-src 'none'")
        .and.include("frame-ancestors 'none'")
        .and.not.include('unsafe');
      const links = [...page.body.matchAll(/(?:src|href)="([^"]+)"/g)].map(([, link]) => link);
      expect(links).to.include('assets/uplot.js');
      for (const link of links) expect((await client.get(link)).status, link).to.equal(200);
    });

    it('serves no other file', async () => {
      const client = await listening();
      for (const path of ['assets/../guard.js', 'assets/%2e%2e/guard.js', 'guard.js', 'api/__proto__']) {
        expect((await client.get(path)).status, path).to.equal(404);
      }
    });

    it('refuses a bad body with its cause', async () => {
      const client = await listening();
      expect((await client.post('api/switch', '{"name":')).status).to.equal(400);
      expect((await client.post('api/switch', 'null')).status).to.equal(400);
      expect((await client.post('api/switch', TURN_ON, { 'content-type': 'text/plain' })).status).to.equal(415);
      expect((await client.post('api/switch', { name: 'sale', on: 'yes' })).body.error).to.include('true or false');
      expect((await client.post('api/rules', { text: '{}' })).body.error).to.include('ifVersion');
    });

    it('refuses a body that is announced as too large before reading it', async () => {
      const client = await listening();
      expect((await client.post('api/switch', '{', { 'content-length': '20000000' })).status).to.equal(413);
    });

    it('stops reading a body of unannounced length at the limit', async () => {
      const client = await listening();
      const body = { ...TURN_ON, padding: 'x'.repeat(10 * 1024 * 1024) };
      // The connection closes with the refusal, which the sender may notice first.
      const outcome = await client.post('api/switch', body, { 'transfer-encoding': 'chunked' }).then(
        ({ status }) => status,
        ({ code }) => code,
      );
      expect(outcome).to.be.oneOf([413, 'EPIPE', 'ECONNRESET']);
      expect(sentinel.isOn('sale')).to.equal(false);
    });
  });

  describe('under a path prefix', () => {
    const mounts: Record<string, () => RequestListener> = {
      'node:http': () => dashboardWith({ basePath: '/admin/ops/' }).handler,
      Express: () => express().use('/admin/ops', dashboardWith().handler),
      'Express with basePath too': () => express().use('/admin', dashboardWith({ basePath: '/admin/ops' }).handler),
      'Express after json()': () => express().use(express.json()).use('/admin/ops', dashboardWith().handler),
      'Express after raw()': () =>
        express()
          .use(express.raw({ type: '*/*' }))
          .use('/admin/ops', dashboardWith().handler),
      'Express after text()': () =>
        express()
          .use(express.text({ type: '*/*' }))
          .use('/admin/ops', dashboardWith().handler),
      'Express 4 after urlencoded()': () =>
        express4()
          .use(express4.urlencoded({ extended: false }))
          .use('/admin/ops', dashboardWith().handler),
    };
    for (const [name, mount] of Object.entries(mounts)) {
      it(`works in ${name}`, async () => {
        const client = await served(mount(), '/admin/');
        expect((await client.get('ops')).headers.location).to.equal('./ops/');
        expect((await client.get('ops/')).body).to.include('<title>');
        expect((await client.get('ops/assets/main.js')).status).to.equal(200);
        expect((await client.get('opsx/')).status).to.equal(404);
        expect((await client.post('ops/api/switch', TURN_ON)).status).to.equal(200);
        expect(sentinel.isOn('sale')).to.equal(true);
      });
    }

    it('leaves other paths to the application', async () => {
      const { handler } = dashboardWith({ basePath: '/ops' });
      const client = await served((request, response) => handler(request, response, () => response.end('shop')));
      expect((await client.get('cart', { host: 'shop.example' })).body).to.equal('shop');
    });
  });
});
