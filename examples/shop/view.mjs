// On a terminal, the story scrolls above a table that is redrawn in place. Anywhere else, both are plain lines.
import { clearScreenDown, moveCursor } from 'node:readline';
import { styleText } from 'node:util';

export function createView(out = process.stdout) {
  const start = performance.now();
  const stamp = () => `${String(Math.round((performance.now() - start) / 1000)).padStart(3)}s`;
  return out.isTTY && process.env.TERM !== 'dumb' ? liveView(out, stamp) : plainView(out, stamp);
}

function plainView(out, stamp) {
  const describe = ({ name, passed, blocked, failed, passedEach, breakers }) =>
    `${name} ${passed} passed` +
    (passedEach.length > 1 ? ` (${passedEach.join('+')})` : '') +
    (blocked > 0 ? `, ${blocked} blocked` : '') +
    (failed > 0 ? `, ${failed} failed` : '') +
    (breakers.length > 0 ? `, breaker ${stateOf(breakers)}` : '');
  const isShown = ({ name }) => name === 'GET:/products' || name === 'payment';
  return {
    say: (text) => out.write(`${stamp()}  ${text}\n`),
    show: (rows) => out.write(`${stamp()}      ${rows.filter(isShown).map(describe).join(' | ')}\n`),
  };
}

function liveView(out, stamp) {
  let table = [];
  const paint = (colour, text) => (colour && out.hasColors() ? styleText(colour, text) : text);

  function redraw(lines, above = '') {
    moveCursor(out, 0, -table.length);
    out.write('\r');
    clearScreenDown(out);
    table = lines;
    // With wrapping off, a line of the table takes one row however narrow the terminal is.
    out.write(`${above}\x1b[?7l${lines.map((line) => `${line}\n`).join('')}\x1b[?7h`);
  }

  function line({ name, passed, blocked, failed, passedEach, breakers }) {
    const count = (value, colour) => paint(value > 0 ? colour : 'dim', String(value).padStart(9));
    const state = stateOf(breakers);
    const each = passedEach.length > 1 ? passedEach.join('+') : '';
    const breaker = paint(state === 'closed' ? 'green' : 'red', state.padEnd(12));
    return `      ${name.padEnd(16)}${count(passed)}${count(blocked, 'yellow')}${count(failed, 'red')}  ${breaker}${each}`;
  }

  return {
    say: (text) => redraw(table, `${paint('dim', stamp())}  ${text}\n`),
    show(rows) {
      const each = rows[0].passedEach.length > 1 ? 'by process' : '';
      const heading = `${stamp()}  calls a second     passed  blocked   failed  breaker     ${each}`;
      redraw(['', paint('bold', heading), ...rows.map(line)]);
    },
  };
}

/** Each process has a breaker of its own, so they may differ for a moment. */
function stateOf(breakers) {
  const tripped = breakers.filter((state) => state !== 'closed').length;
  return new Set(breakers).size > 1 ? `open in ${tripped}` : (breakers[0] ?? '');
}
