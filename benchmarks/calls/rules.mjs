export const NEVER_REACHED = 1e9;

/** A QPS rule, a concurrency rule and an error-ratio breaker on each name. */
export function threeRules(names) {
  return {
    flow: names.flatMap((resource) => [
      { resource, count: NEVER_REACHED },
      { resource, grade: 'concurrency', count: 1000 },
    ]),
    degrade: names.map((resource) => ({ resource, grade: 'errorRatio', count: 0.5, timeWindow: 3600 })),
  };
}

export const resourceNames = (length) => Array.from({ length }, (_, index) => `GET:/service/${index}`);
