// One provider. Once told to hold, it answers nothing, so that calls are certainly open when it is killed.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { serve, settings } from '../support/serve.mjs';

let holding = false;
let held = 0;
const server = createServer((_request, response) => (holding ? held++ : response.end(settings.id)));
await once(server.listen(0, '127.0.0.1'), 'listening');
serve({ port: () => server.address().port, hold: () => (holding = true), held: () => held });
