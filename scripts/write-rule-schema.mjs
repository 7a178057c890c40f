// Writes rules/schema.json from the table of fields in src/rules/shapes.ts. Run it with `npx tsx`.
import { writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { SHAPES } from '../src/rules/shapes.ts';

const filepath = 'rules/schema.json';
const KINDS = {
  flow: 'Limits on the rate or concurrency of a resource or group.',
  degrade: 'Circuit breakers.',
  system: 'Limits on all inbound calls of the process.',
  authority: 'Allow lists and deny lists of origins.',
  paramFlow: 'Limits for each value of one call argument.',
  switches: 'Named degradation switches, read with isOn.',
  faults: 'Drills. They act only where the process passed allowFaults.',
};
const ALTERNATIVES = {
  flow: [['resource'], ['group']],
  degrade: [['count', 'timeWindow'], ['force']],
};

const listOf = (kind) => ({ type: 'array', items: { $ref: `#/definitions/${kind}` } });
const byKind = (make) => Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, make(kind)]));

const schema = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  title: 'sentinel-flow rules',
  description: 'A rule set, or the list of one kind.',
  anyOf: [
    {
      type: 'object',
      properties: {
        $schema: { type: 'string' },
        ...byKind((kind) => ({ description: KINDS[kind], ...listOf(kind), type: ['array', 'null'] })),
      },
      additionalProperties: false,
    },
    ...Object.keys(KINDS).map(listOf),
  ],
  definitions: byKind((kind) => ({
    ...SHAPES[kind].schema,
    anyOf: ALTERNATIVES[kind]?.map((required) => ({ required })),
  })),
};

writeFileSync(filepath, await format(JSON.stringify(schema), { ...(await resolveConfig(filepath)), filepath }));
