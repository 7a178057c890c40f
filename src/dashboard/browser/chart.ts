import type { Point, Rates } from '../protocol.js';
import { h, patch } from './dom.js';
import { compact, figure, timeOfDay } from './format.js';

export interface Line {
  readonly label: string;
  /** Also names the line's colour in the style sheet. */
  readonly field: keyof Rates;
}

const SHORTEST_SPAN_S = 58;
const AXIS_FONT = '11px system-ui, sans-serif';

function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** A time chart whose legend reads the latest second, or the one under the pointer. Colours follow the theme. */
export class Chart {
  readonly element: HTMLElement;
  readonly #lines: readonly Line[];
  readonly #legend = h('span.legend');
  readonly #plot: uPlot;
  #points: readonly Point[] = [];

  constructor(title: string, height: number, lines: readonly Line[]) {
    this.#lines = lines;
    const holder = h('div.plot', { role: 'img', ariaLabel: `Chart: ${title}` });
    this.element = h('figure.chart', {}, h('figcaption', {}, h('span', {}, title), this.#legend), holder);
    this.#plot = new uPlot(this.#optionsFor(height), [[], ...lines.map(() => [])], holder);
    new ResizeObserver(() => {
      if (holder.clientWidth > 0) this.#plot.setSize({ width: holder.clientWidth, height });
    }).observe(holder);
    addEventListener('theme', () => this.#plot.redraw());
  }

  show(points: readonly Point[]): void {
    this.#points = points;
    const values = this.#lines.map(({ field }) => points.map((point) => point[field]));
    this.#plot.setData([points.map(({ time }) => time / 1000), ...values]);
    this.#drawLegend();
  }

  #drawLegend(): void {
    const pointed = this.#points[this.#plot.cursor.idx ?? -1];
    const point = pointed ?? this.#points.at(-1);
    patch(
      this.#legend,
      pointed && h('span', {}, timeOfDay(pointed.time)),
      ...this.#lines.map(({ label, field }) => h(`span.key.${field}`, {}, label, h('b', {}, figure(point?.[field])))),
    );
  }

  #optionsFor(height: number): uPlot.Options {
    const axis: uPlot.Axis = { font: AXIS_FONT, stroke: () => colour('muted'), ticks: { show: false } };
    return {
      width: 400,
      height,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false }, points: { show: false }, sync: { key: 'traffic' } },
      hooks: { setCursor: [() => this.#drawLegend()] },
      scales: {
        x: { range: (_plot, first, last) => [Math.min(first, last - SHORTEST_SPAN_S), last] },
        y: { range: (_plot, _least, most) => [0, Math.max(1, most * 1.1)] },
      },
      axes: [
        {
          ...axis,
          size: 28,
          gap: 9,
          space: 90,
          grid: { show: false },
          values: (_plot, seconds) => seconds.map((second) => timeOfDay(second * 1000)),
        },
        {
          ...axis,
          size: 44,
          space: 24,
          grid: { stroke: () => colour('line'), width: 1 },
          values: (_plot, values) => values.map(compact),
        },
      ],
      series: [
        {},
        ...this.#lines.map(({ field }) => ({
          width: 1.75,
          stroke: () => colour(field),
          fill: () => `${colour(field)}1f`,
          // A second with calls between two without would otherwise draw nothing.
          points: { show: false, size: 3, filter: (plot: uPlot, line: number) => lonePoints(plot.data[line]!) },
        })),
      ],
    };
  }
}

function lonePoints(values: ArrayLike<number | null | undefined>): number[] {
  const isGap = (place: number): boolean => typeof values[place] !== 'number';
  return Array.from(values, (_, place) => place).filter((at) => !isGap(at) && isGap(at - 1) && isGap(at + 1));
}
