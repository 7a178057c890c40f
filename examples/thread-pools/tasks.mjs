// What the worker threads run.
import { createHash } from 'node:crypto';

export function digest(text) {
  return createHash('sha256').update(text).digest('hex');
}

/** Stands for a renderer with a bug: one input makes it spin for ever. */
export function render(template) {
  while (template === 'poison');
  return `<p>${template}</p>`;
}
