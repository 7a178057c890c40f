export { BlockedError, RuleError, type RuleProblem } from './core/errors.js';
export { fileSource } from './rules/file-source.js';
export { parseRules, type ParsedRules } from './rules/parse.js';
