export { BlockedError, RuleError, type RuleProblem } from './core/errors.js';
