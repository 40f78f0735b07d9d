// The nodes as a grid of buttons, by pool and rack. It is one tab stop, and the arrow keys move in it.

import { byId, count, html, show, watts } from "./dom.js";

// A phase has a sign as well as a colour, for those who cannot tell colours apart.
const SIGNS = { Awake: "", Draining: "↓", Stopping: "↓", Asleep: "", Waking: "↑", Failed: "!", NotReady: "!" };
const MANY = 120;
const buttons = new Map();

export const describe = (node) =>
  `${node.phase}, ${count(node.pods, "pod")}, ${Math.round(node.load * 100)}% requested, ${watts(node.watts)}`;

function rack(name, nodes) {
  const members = nodes.map((node) => {
    const button = html("button", { "data-name": node, "data-kind": "node", tabindex: -1 });
    buttons.set(node, button);
    return button;
  });
  return html("div", {}, name && html("h3", {}, name), html("div", { class: "rack" }, members));
}

function pool({ name, mode, problem, racks }) {
  return [
    html("h3", {}, html("b", {}, name || "In no pool"), mode && ` · ${mode}`),
    problem && html("p", { class: "problem" }, problem),
    racks.length ? html("div", { class: "racks" }, racks.map((each) => rack(...each))) : html("p", {}, "It has no nodes."),
  ];
}

function layout(fleet) {
  const members = Map.groupBy(fleet.nodes, (node) => node.pool);
  const pools = members.has("") ? [...fleet.pools, { name: "" }] : fleet.pools;
  return pools.map(({ name, mode, problem }) => {
    const racks = [...Map.groupBy(members.get(name) ?? [], (node) => node.rack)];
    racks.sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
    return { name, mode, problem, racks: racks.map(([rack, nodes]) => [rack, nodes.map((node) => node.name)]) };
  });
}

export function drawGrid(fleet, selected) {
  show("grid", layout(fleet), (pools) => {
    buttons.clear();
    return pools.length ? pools.map(pool) : html("p", {}, "The cluster has no nodes.");
  });
  byId("grid").classList.toggle("many", fleet.nodes.length > MANY);
  for (const node of fleet.nodes) {
    const button = buttons.get(node.name);
    const label = `${node.name}: ${describe(node)}`;
    button.ariaPressed = node.name === selected;
    if (button.title === label) continue;
    button.title = button.ariaLabel = label;
    button.className = `node ${node.phase}`;
    button.textContent = SIGNS[node.phase];
    button.style.setProperty("--load", `${node.load * 100}%`);
  }
  if (!byId("grid").querySelector("[tabindex='0']")) buttons.values().next().value?.setAttribute("tabindex", 0);

  const phases = Map.groupBy(fleet.nodes, (node) => node.phase);
  const counts = Object.keys(SIGNS).filter((each) => phases.has(each)).map((each) => [each, phases.get(each).length]);
  show("legend", counts, () => [
    counts.map(([phase, n]) => html("span", {}, html("span", { class: `node ${phase}` }, SIGNS[phase]), `${n} ${phase}`)),
    counts.length && html("span", {}, "A node fills up with its pods' requests."),
  ]);
}

// The nearest button in the next row above or below.
function beside(from, all, direction) {
  const here = from.getBoundingClientRect();
  const distance = (each) => {
    const there = each.getBoundingClientRect();
    const down = (there.top - here.top) * direction;
    return down > 1 ? down * 1000 + Math.abs(there.left - here.left) : Infinity;
  };
  const distances = all.map(distance);
  const least = Math.min(...distances);
  return least < Infinity ? all[distances.indexOf(least)] : from;
}

byId("grid").addEventListener("keydown", (event) => {
  const all = [...buttons.values()];
  const index = all.indexOf(event.target);
  const move = {
    ArrowLeft: () => all[index - 1],
    ArrowRight: () => all[index + 1],
    ArrowUp: () => beside(event.target, all, -1),
    ArrowDown: () => beside(event.target, all, 1),
    Home: () => all[0],
    End: () => all.at(-1),
  }[event.key];
  if (!move) return;
  event.preventDefault();
  move()?.focus();
});

byId("grid").addEventListener("focusin", (event) => {
  byId("grid").querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  event.target.tabIndex = 0;
});
