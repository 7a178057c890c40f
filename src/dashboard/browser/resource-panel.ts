import type { Point, State } from '../protocol.js';
import { api } from './api.js';
import { blockBadge } from './blocks-view.js';
import { stateBadges } from './breakers-view.js';
import { Chart } from './chart.js';
import { h, patch } from './dom.js';
import { ago, visible } from './format.js';
import { linkTo } from './view.js';
import { card, nameText } from './widgets.js';

const MAX_CAUSES = 4;
const FEWEST_POINTS = 60;

/** Charts of one resource or of all, with the rules that have been refusing its calls. */
export class ResourcePanel {
  readonly element: HTMLElement;
  readonly #heading = h('h2.title');
  readonly #links = h('div.actions');
  readonly #causes = h('ul.causes');
  readonly #charts = [
    new Chart('Calls a second', 170, [
      { label: 'Passed', field: 'pass' },
      { label: 'Blocked', field: 'block' },
    ]),
    new Chart('Errors a second', 96, [{ label: 'Errors', field: 'exception' }]),
    new Chart('Latency, ms', 96, [{ label: 'Mean', field: 'avgRt' }]),
  ];
  #resource: string | undefined;

  constructor() {
    this.element = card([this.#heading, this.#links], ...this.#charts.map(({ element }) => element), this.#causes);
  }

  update(state: State, resource: string | undefined): void {
    if (resource !== this.#resource) this.#show([]);
    this.#resource = resource;
    patch(this.#heading, resource === undefined ? 'All resources' : nameText(resource));
    patch(
      this.#links,
      resource !== undefined && h('a', { href: linkTo('rules', { find: resource }) }, 'Its rules'),
      resource !== undefined && h('a', { href: linkTo('traffic') }, 'All resources'),
    );
    patch(this.#causes, ...causes(state, resource));
    api.series(resource).then(
      (points) => resource === this.#resource && this.#show(points),
      // The next poll of the state meets the same failure, and reports it.
      () => undefined,
    );
  }

  #show(points: readonly Point[]): void {
    // Minutes of silence before the first call would squeeze what happened since.
    const firstCall = points.findIndex(({ pass, block }) => pass + block > 0);
    const shown = points.slice(Math.max(0, Math.min(firstCall, points.length - FEWEST_POINTS)));
    for (const chart of this.#charts) chart.show(shown);
  }
}

function causes({ blocks, breakers, time }: State, resource: string | undefined): HTMLElement[] {
  const line = (mark: HTMLElement[], text: string, remark = ''): HTMLElement =>
    h('li', {}, ...mark, h('span.name.prose', { title: visible(text) }, visible(text)), h('small', {}, remark));
  const own = breakers.filter((breaker) => breaker.resource === resource);
  const recent = blocks.filter(
    (block) => (resource ?? block.resource) === block.resource && !own.some(({ rule }) => rule === block.rule),
  );
  return [
    ...own.map((breaker) => line(stateBadges(breaker), breaker.rule)),
    ...recent.map((block) => {
      const text = resource === undefined ? `${block.resource}: ${block.rule}` : block.rule;
      return line([blockBadge(block)], text, ago(block.time, time));
    }),
  ].slice(0, MAX_CAUSES);
}
