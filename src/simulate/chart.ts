import { markup, type Markup } from './html.js';
import type { TrafficSummary } from './simulate.js';
import { figure } from './tables.js';
import type { Counts, Timeline } from './timeline.js';

const HEIGHT = 190;
const MARGIN = { top: 10, right: 24, bottom: 24, left: 52 };
const DAY_SECONDS = 86_400;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];

/** Drawn back to front, so each covers the lower part of the one before. */
const LAYERS: readonly (readonly [name: string, top: (counts: Counts) => number])[] = [
  ['block', ({ pass, block }) => pass + block],
  ['queued', ({ pass }) => pass],
  ['pass', ({ pass, queued }) => pass - queued],
];

/** The least of 1, 2 or 5 times a power of ten that is at least `value`. */
function roundStep(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}

function multiples(step: number, from: number, to: number): number[] {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}

function timeLabel(time: number, tickSeconds: number, { from, to }: TrafficSummary): string {
  if (from === 0) return `${figure(time / 1000)} s`;
  const text = new Date(time).toISOString().replace('T', ' ');
  if (tickSeconds >= DAY_SECONDS) return text.slice(0, 10);
  return text.slice(to - from > DAY_SECONDS * 1000 ? 5 : 11, tickSeconds < 60 ? 19 : 16);
}

/** Calls a second over time, stacked by outcome, as SVG that needs no script. */
export function chart(title: string, { steps, stepMs }: Timeline, traffic: TrafficSummary, width: number): Markup {
  const spanMs = traffic.to - traffic.from;
  const startOf = (index: number): number => Math.min(index * stepMs, spanMs);
  const rate = (count: number, index: number): number => (count * 1000) / (startOf(index + 1) - startOf(index));
  const peak = Math.max(...steps.map(({ pass, block }, index) => rate(pass + block, index)));
  const rateStep = roundStep(peak / 4);
  const top = Math.ceil(peak / rateStep) * rateStep;
  const x = (ms: number): string => (MARGIN.left + (ms / spanMs) * (width - MARGIN.left - MARGIN.right)).toFixed(1);
  const y = (value: number): string =>
    (MARGIN.top + (1 - value / top) * (HEIGHT - MARGIN.top - MARGIN.bottom)).toFixed(1);

  const leastTick = spanMs / 1000 / (width / 90);
  const tickSeconds =
    TICK_SECONDS.find((tick) => tick >= leastTick) ?? Math.ceil(leastTick / DAY_SECONDS) * DAY_SECONDS;
  const grid = multiples(rateStep, 0, top).map(
    (value) =>
      markup`<path class="grid" d="M${x(0)} ${y(value)}H${x(spanMs)}"/><text x="${MARGIN.left - 8}" y="${y(value)}" dy="4" text-anchor="end">${value.toLocaleString('en-US', { maximumSignificantDigits: 3 })}</text>`,
  );
  const ticks = multiples(tickSeconds * 1000, traffic.from, traffic.to).map(
    (time) =>
      markup`<text x="${x(time - traffic.from)}" y="${HEIGHT - 6}" text-anchor="middle">${timeLabel(time, tickSeconds, traffic)}</text>`,
  );
  const areas = LAYERS.map(([name, topOf]) => {
    const outline = steps.map((counts, index) => `V${y(rate(topOf(counts), index))}H${x(startOf(index + 1))}`);
    return markup`<path class="${name}" d="M${x(0)} ${y(0)}${outline}V${y(0)}Z"/>`;
  });
  const label = `${title}: calls a second, at most ${figure(peak)}`;
  return markup`<figure><figcaption>${title}</figcaption><svg viewBox="0 0 ${width} ${HEIGHT}" role="img" aria-label="${label}">${grid}${areas}${ticks}</svg></figure>`;
}
