import { InvalidArgumentError, Option } from 'commander';
import { RULE_KINDS } from '../engine/internals.js';

/** Reads a whole number from `min` to `max`. */
export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    const range = max === Number.MAX_SAFE_INTEGER ? `>= ${min}` : `from ${min} to ${max}`;
    throw new InvalidArgumentError(`It must be a whole number ${range}.`);
  };
}

export function jsonOption(): Option {
  return new Option('--json', 'print JSON, for programs');
}

export function kindOption(): Option {
  return new Option('--kind <kind>', 'the kind of a bare list, if its file name does not tell').choices(RULE_KINDS);
}
