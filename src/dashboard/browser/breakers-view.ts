import type { BreakerRow } from '../protocol.js';
import { h } from './dom.js';
import { visible } from './format.js';
import { Table } from './table.js';
import { linkTo, type View } from './view.js';
import { badge, breakerBadge, card, empty, resourceLink, title } from './widgets.js';

/** Each process has a breaker of its own, so a fleet can be in several states at once. */
export function stateBadges({ states, dryRun }: BreakerRow): HTMLElement[] {
  const processes = states.open + states['half-open'] + states.closed;
  const badges = (['open', 'half-open', 'closed'] as const)
    .filter((state) => states[state] > 0)
    .map((state) => breakerBadge(state, processes > 1 ? ` ${states[state]}/${processes}` : ''));
  return dryRun ? [...badges, badge('info', 'dry run')] : badges;
}

export function breakersView(): View {
  const table = new Table<BreakerRow>({
    label: 'Breakers',
    key: ({ resource, rule, dryRun }) => `${resource} ${rule}${dryRun ? ' dry run' : ''}`,
    empty: empty('No breakers', 'A degrade rule gives a resource a breaker.'),
    columns: [
      { title: 'State', look: 'medium', cell: stateBadges },
      {
        title: 'Resource',
        cell: ({ resource }) => resourceLink(resource),
        compare: (a, b) => a.resource.localeCompare(b.resource),
      },
      { title: 'Rule', cell: ({ rule }) => visible(rule) },
      {
        title: 'Action',
        look: 'narrow',
        cell: ({ subject }) => h('a', { href: linkTo('rules', { find: subject }) }, 'Find rule'),
      },
    ],
  });
  const help = 'Open ones first. To overrule a breaker, give its rule "force": "open" or "closed".';
  return {
    element: card([title('Breakers', help), table.filter], table.element),
    update: ({ breakers }) => table.update(breakers),
  };
}
