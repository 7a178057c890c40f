// Together these take longer to load than all the rest of the package, and many programs need only some of them.
// This file is CommonJS because `require` alone is lazy, synchronous and understood by bundlers.
export = {
  ajv: () => require('ajv') as typeof import('ajv'),
  jsonc: () => require('jsonc-parser') as typeof import('jsonc-parser'),
  re2js: () => require('re2js') as typeof import('re2js'),
};
