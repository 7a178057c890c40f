// Reads the emitted declaration files. The compiler starts each top-level statement in column 0, which is all this needs.
import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';

export interface Declaration {
  name: string;
  file: string;
  text: string;
  documented: boolean;
}

const COMMENT = /\/\*\*[\s\S]*?\*\//g;
const DECLARED = /^(?:export )?(?:declare )?(?:abstract )?(?:class|interface|type|function|const|let) (\w+)/;
const LINKED = /^(import|export) (?:type )?\{([^}]*)\} from '([^']+)'/;
const modules = new Map<string, ReturnType<typeof parse>>();

function parse(file: string) {
  const declared = new Map<string, Declaration>();
  const linked = new Map<string, { from: string; name: string }>();
  const exported = new Set<string>();
  let documented = false;
  for (const statement of readFileSync(file, 'utf8').split(/\n(?=[a-z/])/)) {
    const [, direction, names, from] = LINKED.exec(statement) ?? [];
    for (const specifier of names?.split(',').filter((text) => text.trim()) ?? []) {
      const [name, alias = name] = specifier
        .trim()
        .replace(/^type /, '')
        .split(' as ');
      linked.set(alias!, { from: from!, name: name! });
      if (direction === 'export') exported.add(alias!);
    }
    const name = DECLARED.exec(statement)?.[1];
    if (/^export (?!\{\};)/.test(statement) && !from && !name) {
      throw new Error(`${file} has an export that the list would miss: ${statement}`);
    }
    if (name) {
      const lines = statement
        .replace(COMMENT, '')
        .split('\n')
        .filter((line) => !/^\s*(#private;|private .*|\[\w+\]\(.*)?$/.test(line));
      const text = lines.join('\n').replace(/^(export )?(declare )?/, '');
      const overload = declared.get(name);
      declared.set(name, {
        name,
        file,
        text: overload ? `${overload.text}\n${text}` : text,
        documented: overload?.documented ?? documented,
      });
      if (statement.startsWith('export')) exported.add(name);
    }
    documented = statement.startsWith('/**');
  }
  return { declared, linked, exported };
}

function moduleAt(file: string) {
  if (!modules.has(file)) modules.set(file, parse(file));
  return modules.get(file)!;
}

const fileOf = (importer: string, specifier: string) =>
  resolve(dirname(importer), specifier.replace(/\.(c?)js$/, '.d.$1ts'));

function find(file: string, name: string): Declaration | undefined {
  const { declared, linked } = moduleAt(file);
  const link = linked.get(name);
  return link?.from.startsWith('.') ? find(fileOf(file, link.from), link.name) : declared.get(name);
}

export function exportsOf(file: string): Declaration[] {
  return [...moduleAt(file).exported].sort().map((name) => find(file, name)!);
}

/** The declarations, and all of ours that they mention. */
export function withMentioned(declarations: Declaration[]): Set<Declaration> {
  const all = new Set(declarations);
  for (const { file, text } of all) {
    for (const [word] of text.replace(/'[^']*'/g, '').matchAll(/\b[A-Z]\w*/g)) {
      const mentioned = find(file, word);
      if (mentioned) all.add(mentioned);
    }
  }
  return all;
}

/** Every package that a compiler loads when a program imports this entry point. */
export function packagesLoadedBy(entry: string): string[] {
  const files = new Set([entry]);
  const packages = new Set<string>();
  for (const file of files) {
    for (const [, specifier] of readFileSync(file, 'utf8')
      .replace(COMMENT, '')
      .matchAll(/(?:from |import\(|import )['"]([^'"]+)['"]/g)) {
      if (specifier!.startsWith('.')) files.add(fileOf(file, specifier!));
      else if (!specifier!.startsWith('node:')) packages.add(specifier!);
    }
  }
  return [...packages].sort();
}
