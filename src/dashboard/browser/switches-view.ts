import type { State, SwitchRow } from '../protocol.js';
import { api } from './api.js';
import { h } from './dom.js';
import { messageOf, plural, visible } from './format.js';
import { Table } from './table.js';
import type { View } from './view.js';
import { announceSaved, badge, card, confirmed, empty, nameText, title, toast } from './widgets.js';

export function switchesView(): View {
  let state: State;

  async function turn(name: string, on: boolean): Promise<void> {
    const position = on ? 'on' : 'off';
    const reach = `This takes effect at once in ${plural(state.processes.length, 'process', 'processes')}.`;
    if (!(await confirmed(`Turn “${visible(name)}” ${position}?`, `Turn ${position}`, reach))) return;
    try {
      announceSaved(`“${name}” is ${position}.`, await api.setSwitch(name, on));
    } catch (error) {
      toast('bad', messageOf(error));
    }
  }

  const toggle = ({ name, on }: SwitchRow): HTMLElement =>
    h('button.toggle', {
      type: 'button',
      role: 'switch',
      ariaChecked: String(on),
      ariaLabel: visible(name),
      disabled: state.readOnly,
      onclick: () => turn(name, !on),
    });

  const table = new Table<SwitchRow>({
    label: 'Switches',
    key: ({ name }) => name,
    empty: empty('No switches', 'Add one to the rules: "switches": [{ "name": "recommendations", "on": true }]'),
    columns: [
      { title: 'Set', look: 'narrow', cell: toggle },
      {
        title: 'State',
        look: 'medium',
        cell: ({ on, mixed }) =>
          mixed ? badge('warn', 'differs by process') : on ? badge('good', 'on') : badge('plain', 'off'),
      },
      { title: 'Name', cell: ({ name }) => nameText(name), compare: (a, b) => a.name.localeCompare(b.name) },
    ],
  });

  return {
    element: card([title('Switches', 'What your code reads with isOn(name).'), table.filter], table.element),
    update(next) {
      state = next;
      table.update(next.switches);
    },
  };
}
