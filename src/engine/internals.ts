/** What the parts built on the engine may use besides the public API. No entry point exports it. */
export type { Decision } from './chain.js';
export type { Engine } from './engine.js';
export { enter } from './enter.js';
export type { LiveCall } from './live-call.js';
export { engineOf } from './sentinel.js';
export { ruleHits } from './snapshot.js';
export { checkStrategies } from '../resilience/options.js';
