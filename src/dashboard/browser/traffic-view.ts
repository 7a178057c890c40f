import type { Rates, ResourceRow, State } from '../protocol.js';
import { h, patch } from './dom.js';
import { figure, plural } from './format.js';
import { ResourcePanel } from './resource-panel.js';
import { Table, type Column } from './table.js';
import type { View } from './view.js';
import { breakerBadge, card, empty, resourceLink, title } from './widgets.js';

function numberColumn(title: string, field: keyof Rates | 'concurrency'): Column<ResourceRow> {
  return {
    title,
    look: 'number',
    cell: (row) => h(`span.${row[field] ? field : 'zero'}`, {}, figure(row[field])),
    compare: (a, b) => (a[field] ?? 0) - (b[field] ?? 0),
  };
}

const COLUMNS: Column<ResourceRow>[] = [
  {
    title: 'Resource',
    cell: ({ name, breaker = 'closed' }) =>
      h('div.with-badge', {}, resourceLink(name), breaker !== 'closed' && breakerBadge(breaker)),
    compare: (a, b) => a.name.localeCompare(b.name),
  },
  numberColumn('Passed/s', 'pass'),
  numberColumn('Blocked/s', 'block'),
  numberColumn('Errors/s', 'exception'),
  numberColumn('Mean ms', 'avgRt'),
  numberColumn('In flight', 'concurrency'),
];

function tile(label: string, value: string, remark: string, alarm: string | false = false): HTMLElement {
  return h(`div.tile.${alarm || 'calm'}`, {}, h('span', {}, label), h('strong', {}, value), h('small', {}, remark));
}

function share(part: number, whole: number, of: string): string {
  if (part === 0) return 'none';
  return `${part / whole < 0.001 ? 'under 0.1' : figure(Math.min(100, (100 * part) / whole))}% of ${of}`;
}

function tiles({ total, resources, breakers, truncated }: State): HTMLElement[] {
  const { pass, block, exception, avgRt } = total;
  const tripped = breakers.filter(({ states, dryRun }) => !dryRun && states.open + states['half-open'] > 0).length;
  return [
    tile('Passed/s', figure(pass), `${truncated ? 'the busiest ' : 'in '}${plural(resources.length, 'resource')}`),
    tile('Blocked/s', figure(block), share(block, pass + block, 'all calls'), block > 0 && 'block'),
    tile('Errors/s', figure(exception), share(exception, pass, 'passed calls'), exception > 0 && 'exception'),
    tile('Latency', avgRt === null ? '–' : `${figure(avgRt)} ms`, 'mean of completed calls'),
    tile('Breakers tripped', figure(tripped), `of ${figure(breakers.length)} listed`, tripped > 0 && 'exception'),
  ];
}

/** The first screen: totals, the resources in most trouble, and charts of the chosen one. */
export function trafficView(): View {
  let selected: string | undefined;
  const summary = h('div.tiles');
  const panel = new ResourcePanel();
  const table = new Table({
    label: 'Resources',
    columns: COLUMNS,
    key: ({ name }) => name,
    pageSize: 14,
    isSelected: ({ name }) => name === selected,
    empty: empty('No calls yet', 'A resource appears here a second or two after its first call.'),
  });
  const list = card(
    [title('Resources', 'Most trouble first. Means of the last 5 seconds.'), table.filter],
    table.element,
  );

  return {
    element: h('div.stack', {}, summary, h('div.split', {}, list, panel.element)),
    update(state, parameters) {
      selected = parameters.get('resource') ?? undefined;
      patch(summary, ...tiles(state));
      table.update(state.resources);
      panel.update(state, selected);
    },
  };
}
