// Draws goodput against offered load, one panel for each connection mode.
const PANEL = { width: 330, height: 230, left: 60, top: 70, gap: 50 };
const MAX_LOAD = 4;
const MAX_GOODPUT = 1.1;
// Told apart by dash as well as colour.
const STYLES = [
  { colour: '#0072b2', width: 3, dash: 'none' },
  { colour: '#d55e00', width: 2, dash: '7 4' },
  { colour: '#009e73', width: 2, dash: '2 3' },
  { colour: '#666666', width: 2, dash: 'none' },
];

const text = (x, y, words, more = '') => `<text x="${x}" y="${y}" ${more}>${words}</text>`;
const stroke = ({ colour, width, dash }) =>
  `fill="none" stroke="${colour}" stroke-width="${width}" stroke-dasharray="${dash}"`;

function panel({ name, lines }, index) {
  const left = PANEL.left + index * (PANEL.width + PANEL.gap);
  const x = (load) => Math.round(left + (load / MAX_LOAD) * PANEL.width);
  const y = (goodput) => Math.round(PANEL.top + (1 - goodput / MAX_GOODPUT) * PANEL.height);
  const middle = 'text-anchor="middle"';
  return [
    text(x(2), PANEL.top - 6, name, `${middle} font-weight="bold"`),
    ...[0, 0.25, 0.5, 0.75, 1].flatMap((goodput) => [
      `<path d="M${x(0)} ${y(goodput)}H${x(MAX_LOAD)}" stroke="#dddddd"/>`,
      text(x(0) - 6, y(goodput) + 4, goodput, 'text-anchor="end"'),
    ]),
    ...[0, 1, 2, 3, 4].map((load) => text(x(load), y(0) + 18, `${load}x`, middle)),
    text(x(2), y(0) + 38, 'Offered load / capacity', middle),
    ...lines.flatMap(({ points }, line) => [
      `<polyline points="${points.map(({ load, goodput }) => `${x(load)},${y(goodput)}`).join(' ')}" ${stroke(STYLES[line])}/>`,
      ...points.map(
        ({ load, goodput }) => `<circle cx="${x(load)}" cy="${y(goodput)}" r="3.5" fill="${STYLES[line].colour}"/>`,
      ),
    ]),
  ];
}

/** `panels` is `[{ name, lines: [{ name, points: [{ load, goodput }] }] }]`, with the same lines in each. */
export function goodputChart(title, panels) {
  const width = PANEL.left + panels.length * (PANEL.width + PANEL.gap) - 25;
  const legendY = PANEL.top + PANEL.height + 66;
  const height = legendY + 20;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" font-family="sans-serif" font-size="13" fill="#222222">`,
    `<title>${title}</title>`,
    `<rect width="${width}" height="${height}" fill="#ffffff"/>`,
    text(width / 2, 28, title, 'text-anchor="middle" font-size="16"'),
    text(-PANEL.top - PANEL.height / 2, 18, 'Goodput / capacity', 'text-anchor="middle" transform="rotate(-90)"'),
    ...panels.flatMap(panel),
    ...panels[0].lines.flatMap(({ name }, line) => [
      `<path d="M${100 + line * 165} ${legendY - 4}h30" ${stroke(STYLES[line])}/>`,
      text(136 + line * 165, legendY, name),
    ]),
    '</svg>\n',
  ].join('\n');
}
