import type { BlockRow } from '../protocol.js';
import { h } from './dom.js';
import { ago, figure, visible } from './format.js';
import { Table } from './table.js';
import type { View } from './view.js';
import { badge, card, empty, resourceLink, title } from './widgets.js';

export function blockBadge({ dryRun }: BlockRow): HTMLElement {
  return dryRun ? badge('info', 'dry run') : badge('warn', 'blocked');
}

/** Which rules are refusing calls, and which dry runs would. */
export function blocksView(): View {
  let now = 0;
  const tableOf = (label: string, counted: string, nothing: HTMLElement): Table<BlockRow> =>
    new Table({
      label,
      key: ({ kind, rule, resource }) => `${kind} ${rule} ${resource}`,
      pageSize: 12,
      empty: nothing,
      columns: [
        { title: 'Latest', look: 'narrow', cell: ({ time }) => ago(time, now), compare: (a, b) => b.time - a.time },
        { title: 'Resource', cell: ({ resource }) => resourceLink(resource) },
        { title: 'Kind', look: 'narrow', cell: ({ kind }) => badge('plain', kind) },
        { title: 'Rule', cell: ({ rule }) => visible(rule) },
        { title: 'Reason', look: 'narrow', cell: ({ reason }) => visible(reason) },
        { title: counted, look: 'number', cell: ({ count }) => figure(count), compare: (a, b) => a.count - b.count },
      ],
    });
  const real = tableOf('Recent blocks', 'Blocked', empty('Nothing blocked', 'No rule in force has refused a call.'));
  const trial = tableOf(
    'Dry-run hits',
    'Hits',
    empty('No dry-run hits', 'Give a rule "dryRun": true to see what it would block before it blocks anything.'),
  );

  return {
    element: h(
      'div.stack',
      {},
      card([title('Recent blocks', 'A line for each rule, counted since it was loaded.'), real.filter], real.element),
      card(
        [title('Dry-run hits', 'These calls passed. The rule would have refused them.'), trial.filter],
        trial.element,
      ),
    ),
    update({ blocks, time }) {
      now = time;
      real.update(blocks.filter(({ dryRun }) => !dryRun));
      trial.update(blocks.filter(({ dryRun }) => dryRun));
    },
  };
}
