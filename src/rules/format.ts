/** Parsed rules written back the way people write them. What is written here parses to the same rules. */
import type { Field } from './field-types.js';
import { CLUSTER_CONFIG, SHAPES } from './shapes.js';
import { RULE_KINDS, type ClusterConfig, type Rule, type RuleKind, type RuleSet } from './types.js';

export type Fields = Record<string, unknown>;

const LINE_WIDTH = 86;
/** Kept even at their defaults, because the rule cannot be understood without them. */
const ESSENTIAL: Partial<Record<RuleKind, string>> = { flow: 'grade', degrade: 'grade', authority: 'strategy' };
const PLAIN_CLUSTER: Fields = { thresholdType: 1, onFailure: 'share', strict: false } satisfies ClusterConfig;

function named(field: Field | undefined, value: unknown): unknown {
  const choices = typeof value === 'number' ? (field?.schema['enum'] as unknown[] | undefined) : undefined;
  return choices?.find((choice) => field?.read?.(choice) === value) ?? value;
}

function shortClusterConfig(config: ClusterConfig): Fields | undefined {
  const entries = Object.entries(config)
    .filter(([name, value]) => config.flowId !== undefined || value !== PLAIN_CLUSTER[name])
    .map(([name, value]) => [name, named(CLUSTER_CONFIG.fields[name], value)] as const);
  return entries.length === 0 ? undefined : Object.fromEntries(entries);
}

/** One field's value, with a name in place of a numeric code. */
export function writtenValue(kind: RuleKind, rule: Rule, name: string): unknown {
  const value = (rule as unknown as Fields)[name];
  if (value === undefined) return undefined;
  if (name === 'clusterConfig') return shortClusterConfig(value as ClusterConfig);
  return name === 'expiresAt' ? exactTime(value as number) : named(SHAPES[kind].fields[name], value);
}

function exactTime(time: number): string | number {
  const text = new Date(time).toISOString();
  return /^\d{4}-/.test(text) && Date.parse(text) === time ? text : time;
}

/** A rule with its codes named and its defaults left out. */
export function shortRule(kind: RuleKind, rule: Rule): Fields {
  const short: Fields = {};
  for (const [name, value] of Object.entries(rule)) {
    const isDefault = value === SHAPES[kind].fields[name]?.default || (Array.isArray(value) && value.length === 0);
    const written = isDefault && name !== ESSENTIAL[kind] ? undefined : writtenValue(kind, rule, name);
    if (written !== undefined) short[name] = written;
  }
  return short;
}

/** JSON on one line, spaced for reading. */
export function inlineJson(value: unknown): string {
  // A line break stands only between tokens: within a string it is escaped.
  return JSON.stringify(value, null, 1).replace(/\n */g, ' ');
}

function formatRule(kind: RuleKind, rule: Rule): string {
  const fields = Object.entries(shortRule(kind, rule)).map(([name, value]) => `"${name}": ${inlineJson(value)}`);
  const line = `    { ${fields.join(', ')} }`;
  return line.length <= LINE_WIDTH ? line : `    {\n      ${fields.join(',\n      ')}\n    }`;
}

/** A rule file, with a line for each rule that fits on one. */
export function formatRules(rules: Partial<RuleSet>): string {
  const lists = RULE_KINDS.flatMap((kind) => {
    const lines = rules[kind]?.map((rule) => formatRule(kind, rule));
    if (!lines) return [];
    return lines.length === 0 ? `  "${kind}": []` : `  "${kind}": [\n${lines.join(',\n')}\n  ]`;
  });
  return lists.length === 0 ? '{}\n' : `{\n${lists.join(',\n')}\n}\n`;
}
