/** One metric, under the names that each convention gives it. */
export interface Family {
  readonly type: 'counter' | 'gauge';
  readonly prometheus: string;
  readonly openTelemetry: string;
  readonly unit: string;
  readonly help: string;
  /** How prom-client joins the workers of a Node cluster. */
  readonly aggregator: 'sum' | 'min' | 'max';
}

export interface Sample {
  readonly labels: Readonly<Record<string, string>>;
  value: number;
}

function counter(name: string, unit: string, help: string): Family {
  return { ...gauge(name, unit, help), type: 'counter', prometheus: `${prometheusName(name, unit)}_total` };
}

function gauge(name: string, unit: string, help: string, aggregator: Family['aggregator'] = 'sum'): Family {
  const prometheus = prometheusName(name, unit);
  return { type: 'gauge', prometheus, openTelemetry: `sentinel.${name}`, unit, help, aggregator };
}

function prometheusName(name: string, unit: string): string {
  return `sentinel_${name.replaceAll('.', '_')}${unit === 's' ? '_seconds' : ''}`;
}

export const FAMILIES = {
  calls: counter('calls', '{call}', 'Calls that succeeded, failed or were blocked.'),
  time: counter('call.time', 's', 'Time that completed calls took, from admission to exit.'),
  latency: gauge('call.latency', 's', 'Percentiles of the calls of the last 30 to 60 seconds.', 'max'),
  open: gauge('open_calls', '{call}', 'Calls admitted and not yet exited.'),
  queued: gauge('queued_calls', '{call}', 'Calls waiting for admission.'),
  blocks: counter('blocks', '{call}', 'Calls that a rule blocked, or as a dry run would have.'),
  breakers: gauge('breakers', '{breaker}', 'Circuit breakers in each state.'),
  retries: counter('retries', '{attempt}', 'Attempts made after a failed one.'),
  hedges: counter('hedges', '{attempt}', 'Attempts made beside a slow one.'),
  timeouts: counter('timeouts', '{call}', 'Calls that ran out of time.'),
  fallbacks: counter('fallbacks', '{call}', 'Calls answered by their fallback.'),
  faults: counter('faults', '{call}', 'Calls that a drill delayed or failed.'),
  groupOpen: gauge('group.open_calls', '{call}', 'Calls of a group admitted and not yet exited.'),
  groupQueued: gauge('group.queued_calls', '{call}', 'Calls of a group waiting for admission.'),
  switches: gauge('switch.on', '', '1 if a degradation switch is on.', 'max'),
  rules: gauge('rules.loaded', '{rule}', 'Rules in force.', 'max'),
  version: gauge('rules.version', '', 'The version of the shared rules in force.', 'min'),
  redis: gauge('redis.up', '', '1 if Redis answers.', 'min'),
};

export type FamilyName = keyof typeof FAMILIES;
export const FAMILY_NAMES = Object.keys(FAMILIES) as FamilyName[];
