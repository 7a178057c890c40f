import type { LoadBudget } from '../load-budget.js';
import type { RuleFindings } from '../report.js';

/** A rule whose fields are each valid and have their defaults. Nested objects are still as written. */
export type Draft<T> = { -readonly [Name in keyof T]: T[Name] };

/** Checks the fields of a draft against each other, and brings it into its final form. */
export type Finisher<T> = (rule: Draft<T>, findings: RuleFindings, budget: LoadBudget) => void;
