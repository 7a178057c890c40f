import Router from '@koa/router';
import { RequestMethod } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { expect } from 'chai';
import fc from 'fast-check';
import Fastify from 'fastify';
import Koa from 'koa';
import OlderRouter from 'router22';
import { Sentinel } from 'sentinel-flow';
import { entryOf, guardExpress } from 'sentinel-flow/express';
import { guardFastify } from 'sentinel-flow/fastify';
import { guardKoa } from 'sentinel-flow/koa';
import { guardNest } from 'sentinel-flow/nest';
import { ManualClock } from 'sentinel-flow/testing';
import { loopback } from './client.js';
import { expresses, nestAdapters, nestModule, nestServer } from './platforms.js';

const engine = (rules = {}) => new Sentinel({ rules, clock: new ManualClock() });
const closed = (...resources: string[]) => ({ flow: resources.map((resource) => ({ resource, count: 0 })) });
const passes = (sentinel: Sentinel) =>
  Object.fromEntries(sentinel.snapshot().resources.map(({ name, pass }) => [name, pass]));
const nameOf = (request) => entryOf(request)?.resource;
const pass = (_request, _response, next) => next();

/** Seeded misspellings of `/orgs/acme/users/7`, some of which each router accepts. */
const spellings = fc.sample(
  fc
    .tuple(
      fc.constantFrom('', '', 'http://test', '/.'),
      fc.constantFrom('/orgs', '/orgs', '/ORGS', '/%6frgs', '//orgs'),
      fc.constantFrom('/acme', '/orgs', '/users', '/a%2Fb', '/%C3%A9', '/a.b', '/acme/', '/o', "/'", "/'/a"),
      fc.constantFrom('/users', '/users', '/Users', '/user%73', '\\users'),
      fc.constantFrom('/7', '/7/', '/7//', '/%37', '/7;a=b', '/%'),
      fc.constantFrom('', '?a=/b', '#a', '?'),
    )
    .map((parts) => parts.join('')),
  { seed: 4, numRuns: 100 },
);

describe('route names', () => {
  const listen = loopback();

  /** The app must serve `/orgs/:org/users/:id` with the name of its entry in the header `x-name`. */
  async function expectOneName(sentinel: Sentinel, app) {
    const { send } = await listen(app);
    const replies = await Promise.all([send('/orgs/acme/users/7'), send('/orgs/acme/users/7', { method: 'HEAD' })]);
    for (const [index, path] of spellings.entries())
      replies.push(await send(path, { method: index % 4 ? 'GET' : 'HEAD' }));
    const names = replies.filter(({ status }) => status === 200).map(({ headers }) => headers['x-name']);
    expect(names).to.have.length.above(5);
    expect([...new Set(names)]).to.eql(['GET:/orgs/:org/users/:id']);
    expect(passes(sentinel)).to.have.keys('GET:/orgs/:org/users/:id', 'unmatched');
    expect(sentinel.stats('GET:/orgs/:org/users/:id').pass).to.be.at.least(names.length);
    expect(sentinel.inboundStats().pass).to.be.within(names.length, replies.length);
  }

  async function expectNames(app, expected: Record<string, string>) {
    const { send } = await listen(app);
    const found = {};
    for (const request of Object.keys(expected)) {
      const [method, path] = request.split(' ');
      found[request] = (await send(path!, { method })).headers['x-name'];
    }
    expect(found).to.eql(expected);
  }

  for (const [version, express] of Object.entries(expresses)) {
    describe(version, () => {
      const reply = (request, response) => response.set('x-name', nameOf(request)).end();
      const guarded = (sentinel = engine(), options = {}) =>
        express().set('env', 'test').use(guardExpress(sentinel, options));
      const mounts = {
        'a router': () => express.Router().get('/users/:id', reply),
        'a sub-app': () => express().get('/users/:id', reply),
        'a sub-app in a router': () => express.Router().use('/users', express().get('/:id/', reply)),
        'a sub-app in a sub-app': () => express().use('/users/:id', express().get('/', reply)),
      };
      for (const [kind, mount] of Object.entries(mounts)) {
        it(`gives one name to every spelling under ${kind}`, async () => {
          const sentinel = engine();
          await expectOneName(sentinel, guarded(sentinel).use('/orgs/:org', mount()));
        });
      }

      it('names mounts and routes as they were declared', async () => {
        const leaf = express.Router().get('/', reply).get(['/x', '/y/:id'], reply);
        const app = guarded()
          .get('/', reply)
          .use('/userProfiles/', leaf)
          .use('/api-v:version', leaf)
          .use('/files/:name.:type', leaf);
        app
          .use(['/old/:a', '/new/:b'], leaf)
          .use(/^\/r\d+/, leaf)
          .get(/^\/re\d$/, reply);
        app.head('/own', reply).post('/both', reply).get('/both', reply).all('/any', reply);
        await expectNames(app, {
          'GET /': 'GET:/',
          'GET /USERPROFILES/': 'GET:/userProfiles',
          'GET /api-v2/x': 'GET:/api-v:version/x',
          'GET /files/a.txt/y/1': 'GET:/files/:name.:type/y/:id',
          'GET /new/1/x': 'GET:/new/:b/x',
          'GET /old/1/x': 'GET:/old/:a/x',
          'GET /r77/x': String.raw`GET:(^\/r\d+)/x`,
          'GET /re7': String.raw`GET:(^\/re\d$)`,
          'HEAD /own': 'HEAD:/own',
          'HEAD /both': 'GET:/both',
          'HEAD /any': 'GET:/any',
          'PUT /any': 'PUT:/any',
        });
      });

      it('refuses before later middleware runs, with route parameters at hand', async () => {
        const rules = { paramFlow: [{ resource: 'GET:/:org/users/:id', paramIdx: 0, count: 1 }] };
        const app = guarded(engine(rules), { args: ({ params }) => [params.org + params.id] });
        let runs = 0;
        app.use((_request, _response, next) => (runs++, next())).use('/:org', mounts['a sub-app']());
        const { statuses } = await listen(app);
        expect(await statuses('/a/users/1', '/a/users/%31', '/b/users/1', '/a/users/2')).to.eql([200, 429, 200, 200]);
        expect(runs).to.equal(3);
      });

      it('holds a request to the rule of each route that it passes through, and counts it inbound once', async () => {
        const sentinel = engine(closed('GET:/admin/secret'));
        const app = guarded(sentinel).all('/admin/:page', pass).get('/admin/secret', reply);
        const { statuses } = await listen(app.get('/admin/open', pass).get('/admin/open', reply));
        expect(await statuses('/admin/open', '/admin/secret')).to.eql([200, 429]);
        expect(passes(sentinel)).to.eql({ 'GET:/admin/:page': 2, 'GET:/admin/open': 1, 'GET:/admin/secret': 0 });
        expect(sentinel.inboundStats()).to.include({ pass: 2, exception: 0, concurrency: 0 });
      });

      it('is not dodged by a rewritten URL or method, a hidden router, or a route added later', async () => {
        const app = guarded(
          engine(closed('DELETE:/users/:id', 'GET:/api/:v/users/:id', 'GET:/deep/*/users/:id', 'GET:/late')),
        );
        app.use((request, _response, next) => {
          request.url = request.url.replace(/^\/en\//, '/');
          request.method = request.get('x-method') ?? request.method;
          next();
        });
        const hide = (router) => (request, response, next) => router(request, response, next);
        app.delete('/users/:id', reply).use('/api/:v', hide(mounts['a router']()));
        app.use('/deep', hide(express.Router().use('/:tenant', mounts['a router']())));
        const { statuses } = await listen(app);
        const override: [string, object] = ['/en/users/1', { headers: { 'x-method': 'DELETE' } }];
        expect(await statuses(override, '/API/1/users/1', '/deep/t/users/1', '/late')).to.eql([429, 429, 429, 404]);
        app.get('/late', reply);
        expect(await statuses('/late')).to.eql([429]);
      });

      it('counts once, under the full name, wherever and however often it is placed', async () => {
        const sentinel = engine();
        const guard = guardExpress(sentinel);
        const app = express().get('/route/:id', guard, reply).get('/:any/users/:id', pass);
        app.use('/router', express.Router().use(guard).use(guardExpress(sentinel)).get('/users/:id', reply));
        app.use('/sub', express().use(guard).get('/users/:id', reply));
        app.use('/prefix', guard).get('/prefix/users/:id', reply);
        await (await listen(app)).statuses('/route/1', '/router/users/1', '/sub/users/1', '/prefix/users/1');
        expect(passes(sentinel)).to.eql({
          'GET:/route/:id': 1,
          'GET:/router/users/:id': 1,
          'GET:/sub/users/:id': 1,
          'GET:/prefix/users/:id': 1,
        });
      });

      it("runs none of a sub-app's code while looking into it", async () => {
        const urls: string[] = [];
        const sub = express().use((request, _response, next) => (urls.push(request.url), next()));
        await expectNames(guarded().use('/sub', sub.get('/a', reply)), { 'GET /sub/a': 'GET:/sub/a' });
        expect(urls).to.eql(['/a']);
      });

      it('recovers mount paths from the router of Express 5.0 to 5.2', async () => {
        const leaf = OlderRouter().get(['/users/:id', '/x'], reply);
        const sentinel = engine();
        await expectOneName(sentinel, guarded(sentinel).use(OlderRouter().use('/orgs/:org', leaf)));
        await expectNames(
          guarded().use(
            OlderRouter()
              .use(['/v:version', '/a/:b/c'], leaf)
              .use(/^\/r\d+/, leaf),
          ),
          {
            'GET /Vv/x': 'GET:/v:version/x',
            'GET /A/c%C3%A9/C/users/1': 'GET:/a/:b/c/users/:id',
            'GET /r1/x': 'GET:/*/x',
          },
        );
      });
    });
  }

  describe('Fastify', () => {
    const reply = (request, response) => response.header('x-name', nameOf(request)).send();

    it('gives one name to every spelling under a prefix', async () => {
      const sentinel = engine();
      const app = Fastify({
        routerOptions: { caseSensitive: false, ignoreTrailingSlash: true, ignoreDuplicateSlashes: true },
      });
      app.register(async (orgs) => void orgs.get('/users/:id', reply), { prefix: '/orgs/:org' });
      await app.register(guardFastify, { sentinel }).ready();
      await expectOneName(sentinel, app.server);
    });

    it("names a prefix's root once, and HEAD as GET unless it has a route of its own", async () => {
      const app = Fastify();
      await app.register(guardFastify, { sentinel: engine() });
      app.register(async (shop) => void shop.get('/', reply), { prefix: '/shop' });
      await app.head('/own', reply).get('/own', reply).all('/any', reply).ready();
      await expectNames(app.server, {
        'GET /shop': 'GET:/shop',
        'GET /shop/': 'GET:/shop',
        'HEAD /shop': 'GET:/shop',
        'HEAD /shop/': 'GET:/shop',
        'HEAD /own': 'HEAD:/own',
        'HEAD /any': 'GET:/any',
      });
    });

    it("works under inject, and keeps other plugins' headers on a refusal", async () => {
      const sentinel = engine({ flow: [{ resource: 'GET:/', count: 1 }] });
      const app = Fastify().addHook('onRequest', async (_request, response) => void response.header('x-cors', 'yes'));
      app.register(guardFastify, { sentinel }).get('/', () => Promise.reject(new Error('broken')));
      expect((await app.inject('/')).statusCode).to.equal(500);
      const { statusCode, headers } = await app.inject('/');
      expect([statusCode, headers['x-cors']]).to.eql([429, 'yes']);
      expect(sentinel.stats('GET:/')).to.include({ concurrency: 0, exception: 1 });
    });
  });

  describe('Koa', () => {
    const reply = (context) => {
      context.set('x-name', nameOf(context));
      context.body = context.params;
    };

    it('gives one name to every spelling under nested routers', async () => {
      const sentinel = engine();
      const router = new Router({ prefix: '/orgs' }).use('/:org', new Router().get('/users/:id', reply).routes());
      await expectOneName(sentinel, new Koa().use(guardKoa(sentinel)).use(router.routes()).callback());
    });

    it('names the route that runs when several match', async () => {
      for (const [exclusive, name] of [
        [false, 'GET:/:a/:b'],
        [true, 'GET:/:a/me'],
        ['specificity', 'GET:/users/me'],
      ] as const) {
        const sentinel = engine();
        const router = new Router({ exclusive }).get('/:a/:b', reply).get('/users/me', reply).get('/:a/me', reply);
        const app = new Koa().use(guardKoa(sentinel)).use(router.routes());
        await expectNames(app.callback(), { 'GET /users/me': name });
        expect(passes(sentinel)).to.eql({ [name]: 1 });
      }
    });

    it('gives callbacks the route parameters, also from inside a router', async () => {
      const sentinel = engine({ paramFlow: [{ resource: 'GET:/users/:id', paramIdx: 0, count: 1 }] });
      const router = new Router()
        .use(guardKoa(sentinel, { args: ({ params }) => [params.id] }))
        .get('/users/:id', reply);
      const { statuses } = await listen(new Koa().use(router.routes()).callback());
      expect(await statuses('/users/1', '/users/%31', '/users/2')).to.eql([200, 429, 200]);
    });

    it('is not dodged by a rewritten URL, a hidden router, or a route that passes the request on', async () => {
      const routes = new Router()
        .all('/users/:any', (_context, next) => next())
        .get('/users/me', reply)
        .routes();
      const app = new Koa().use(guardKoa(engine(closed('GET:/users/me')))).use((context, next) => {
        context.path = context.path.replace(/^\/en\//, '/');
        return routes(context as never, next);
      });
      const { statuses } = await listen(app.callback());
      expect(await statuses('/users/me', '/en/users/me', '/users/you')).to.eql([429, 429, 404]);
    });
  });

  for (const [platform, adapter] of Object.entries(nestAdapters)) {
    describe(platform, () => {
      it('names routes with their prefix and version, under middleware', async () => {
        const sentinel = engine(closed('POST:/api/v1/users/:id'));
        const configure = (consumer) => {
          consumer.apply(pass).forRoutes('{*any}');
          consumer.apply(pass).forRoutes({ path: 'users/:id', method: RequestMethod.GET, version: '1' });
        };
        const app = await NestFactory.create(nestModule(nameOf, configure), adapter(), { logger: false });
        guardNest(app, sentinel);
        app.setGlobalPrefix('api').enableVersioning({ type: 0, defaultVersion: '1' });
        const { statuses } = await listen(await nestServer(app));
        const path = '/api/v1/users/1';
        expect(await statuses(path, [path, { method: 'HEAD' }], [path, { method: 'POST' }])).to.eql([200, 200, 429]);
        expect(passes(sentinel)).to.eql({ 'GET:/api/v1/users/:id': 2, 'POST:/api/v1/users/:id': 0 });
        expect(() => guardNest(app, sentinel)).to.throw('before app.init()');
      });
    });
  }
});
