// A pool's last day and its next, as charts that share one axis of time.

import { clock, count, html, number, svg, watts } from "./dom.js";

const DAY = 86400;
const QUARTER = 900;
const [LEFT, TOP, BOTTOM] = [48, 8, 20];

// `layers` maps a CSS class to steps, each a start, an end and a value.
function chart(title, layers, { now, width }, height = 84) {
  const values = Object.values(layers).flat().map((step) => step[2]);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values) || 1];
  const x = (time) => LEFT + Math.min(Math.max((time - now + DAY) / (2 * DAY), 0), 1) * (width - LEFT);
  const y = (value) => TOP + ((high - value) / (high - low)) * (height - TOP - BOTTOM);
  const bar = ([start, end, value]) => `M${x(start)} ${y(0)}V${y(value)}H${Math.max(x(end), x(start) + 1)}V${y(0)}Z`;
  const label = (left, top, anchor, text) => svg("text", { class: "tick", x: left, y: top, "text-anchor": anchor }, text);
  const hours = width < 500 ? [-12, 0, 12] : [-18, -12, -6, 0, 6, 12, 18];
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title}, up to ${number(high)}` },
    [low, high].flatMap((value) => [
      svg("path", { class: "grid", d: `M${LEFT} ${y(value)}H${width}` }),
      label(LEFT - 6, y(value) + 4, "end", number(value)),
    ]),
    Object.entries(layers).map(([style, steps]) => svg("path", { class: style, d: steps.map(bar).join("") })),
    svg("path", { class: "now", d: `M${x(now)} 0V${height - BOTTOM}` }),
    hours.map((each) => label(x(now + each * 3600), height - 4, "middle", each ? clock(now + each * 3600) : "now")),
  );
}

const titled = (title, layers, frame) => [html("h3", {}, title), chart(title, layers, frame)];
const spanOf = (each) => `${clock(each.start)} to ${clock(each.end)}`;
const steps = (spans) => spans.map((each) => [each.start, each.end, each.nodes]);
const list = (lines) => html("ul", {}, lines.slice(0, 10).map((line) => html("li", {}, line)));

function power(pool, frame) {
  const open = Math.floor(frame.now / QUARTER) * QUARTER;
  const layer = (index, present) => [
    ...pool.lastDay.map((each) => [each[0], each[0] + QUARTER, each[index]]),
    [open, frame.now, present],
  ];
  return [
    html("h3", {}, "Watts", html("i", { class: "power" }), "drawn", html("i", { class: "behind" }), "always on"),
    chart("Watts", { behind: layer(2, frame.alwaysOnWatts), power: layer(1, frame.watts) }, frame, 140),
  ];
}

export function drawCharts({ pool, frame }) {
  const { strategy, message, spareNodes } = pool.forecast;
  const capText = (cap) => `${spanOf(cap)}: ${count(cap.nodes, "node")}${cap.watts ? `, ${watts(cap.watts)}` : ""} (${cap.rules.join(", ") || "ramp"})`;
  return [
    power(pool, frame),
    ...pool.signals.map((each) => titled(`${each.name}, ${each.unit}`, { steps: each.steps }, frame)),
    pool.demand.length && titled("Forecast: nodes asked for in each half hour", { steps: pool.demand }, frame),
    strategy && html("p", {}, `${strategy}: ${message}${spareNodes == null ? "" : ` Spare nodes now: ${spareNodes}.`}`),
    pool.caps.length && [...titled("Caps: the most nodes awake", { cap: steps(pool.caps) }, frame), list(pool.caps.map(capText))],
    pool.bookings.length && [
      ...titled("Bookings: nodes", { steps: steps(pool.bookings) }, frame),
      list(pool.bookings.map((each) => `${spanOf(each)}: ${count(each.nodes, "node")} (${each.name})`)),
    ],
  ];
}
