import type { Review, State, VersionRow } from '../protocol.js';
import { api } from './api.js';
import { fill, h } from './dom.js';
import { dateAndTime, messageOf, plural, visible } from './format.js';
import { drawReview } from './review.js';
import { Table } from './table.js';
import { linkTo, refresh, type View } from './view.js';
import { announceSaved, badge, button, card, confirmed, empty, notice, title, toast } from './widgets.js';

/** Past versions, and what going back to one would change. */
export function historyView(): View {
  let state: State;
  let selected: number | undefined;
  /** What the list and the difference were last read for. */
  let shown = '';
  let review: Review | undefined;

  const findings = h('div.findings', { ariaLive: 'polite' });
  const rollBack = button('Roll back', () => void confirmRollback(selected!, review!), 'primary');
  const actions = h('div.actions.foot', {}, rollBack);
  const table = new Table<VersionRow>({
    label: 'Versions',
    key: ({ version, note }) => `${version} ${note}`,
    pageSize: 15,
    isSelected: ({ version }) => version === selected,
    empty: empty('No versions yet', 'Each change to the shared rules is kept here.'),
    columns: [
      {
        title: 'Version',
        look: 'medium',
        cell: ({ version }) =>
          h(
            'div.with-badge',
            {},
            h('a.name', { href: linkTo('history', { version: String(version) }) }, String(version)),
            version === state.version && badge('good', 'current'),
          ),
      },
      { title: 'When', look: 'medium', cell: ({ time }) => dateAndTime(time) },
      { title: 'Note', cell: ({ note }) => (note === '' ? h('span.zero', {}, '–') : visible(note)) },
    ],
  });

  async function read(wanted: string): Promise<void> {
    try {
      const versions = await api.history();
      const isKept = versions.some(({ version }) => version === selected);
      const found = isKept ? await api.reviewRollback(selected!) : undefined;
      if (wanted !== shown) return;
      review = found;
      table.update(versions);
      const prompt = empty('Choose a version', 'You will see what rolling back to it changes before anything happens.');
      fill(findings, ...(found ? drawReview(found, 'This version has the same rules as the current one.') : [prompt]));
      rollBack.disabled = !found?.changes.length;
    } catch (error) {
      shown = '';
      fill(findings, notice('bad', messageOf(error)));
    }
  }

  async function confirmRollback(version: number, seen: Review): Promise<void> {
    const changes = plural(seen.changes.length + seen.moreChanges, 'change');
    const detail = `This makes ${changes} at once. It is saved as a new version, so it can be undone.`;
    if (!(await confirmed(`Roll back to version ${version}?`, 'Roll back', detail))) return;
    try {
      announceSaved('Rolled back.', await api.rollback(version, seen.version));
    } catch (error) {
      toast('bad', messageOf(error));
      refresh();
    }
  }

  return {
    element: h(
      'div.split.tall',
      {},
      card([title('History', 'Newest first.'), table.filter], table.element),
      card([title('Rollback', 'What would change, from the current rules.')], findings, actions),
    ),
    update(next, parameters) {
      state = next;
      selected = parameters.has('version') ? Number(parameters.get('version')) : undefined;
      actions.hidden = next.readOnly;
      const wanted = `${next.version} ${selected}`;
      if (wanted === shown) return;
      shown = wanted;
      rollBack.disabled = true;
      void read(wanted);
    },
  };
}
