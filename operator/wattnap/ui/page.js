// Polls the server, and keeps the page up to date.

import { drawCharts } from "./charts.js";
import { byId, clock, count, html, number, show, watts } from "./dom.js";
import { describe, drawGrid } from "./grid.js";

const POLL_MS = 400;
const DETAILS_MS = 3000;
let state = null;
let tag = "";
let selected = null;
let opener = null;

const sum = (items, of) => items.reduce((total, each) => total + (of(each) ?? 0), 0);
const rows = (items) => html("ul", { class: "rows" }, items.map((each) => html("li", {}, each)));
const link = (kind, name) => html("button", { class: "link", "data-kind": kind, "data-name": name }, name);
const draw = (nodes) => ({ watts: sum(nodes, (n) => n.watts), alwaysOnWatts: sum(nodes, (n) => n.alwaysOnWatts) });

function figures({ pools, nodes }) {
  const managed = pools.length ? nodes.filter((node) => node.pool) : nodes;
  const now = draw(managed);
  const measured = pools.length && pools.every((pool) => pool.wattsSource === "Measured");
  const found = [
    [watts(now.watts), `now, ${measured ? "measured" : "modelled at least in part"}`],
    [watts(now.alwaysOnWatts), "if always on"],
    [`${managed.filter((node) => node.phase === "Asleep").length} of ${managed.length}`, "nodes asleep"],
  ];
  if (pools.length) found.push([`${number(sum(pools, (pool) => pool.savedKwh))} kWh`, "saved to date"]);
  for (const [key, caption] of [["cost", "saved to date"], ["co2", "of CO2 saved to date"]]) {
    for (const [unit, bills] of Map.groupBy(pools.map((pool) => pool[key]).filter(Boolean), (bill) => bill.unit)) {
      found.push([`${number(sum(bills, (bill) => bill.savedBySleeping + bill.savedByRules))} ${unit}`, caption]);
    }
  }
  if (pools.some((pool) => pool.wouldSleep != null)) {
    const would = count(sum(pools, (pool) => pool.wouldSleep), "node");
    found.push([watts(sum(pools, (pool) => pool.wouldSaveWatts)), `less under Enforce, with ${would} asleep`]);
  }
  return found;
}

function blocker(owner) {
  const cost = owner.kwhPerDay ? `${number(owner.kwhPerDay)} kWh a day` : "no cost at this load";
  return [
    html("b", {}, owner.owner),
    html("p", {}, `${cost}, on `, link("node", owner.nodes[0]), owner.nodes.length > 1 && ` and ${owner.nodes.length - 1} more`),
    html("p", {}, owner.blockers[0].message),
  ];
}

function drawDays(fleet) {
  byId("days").hidden = !fleet.pools.length;
  show("pool", fleet.pools.map((pool) => pool.name), (names) => names.map((name) => html("option", { value: name }, name)));
  const pool = fleet.pools.find((each) => each.name === byId("pool").value);
  byId("charts").hidden = !pool?.lastDay;
  if (!pool?.lastDay) return;
  const now = Math.floor(Date.now() / 10000) * 10;
  const frame = { now, width: byId("charts").clientWidth, ...draw(fleet.nodes.filter((node) => node.pool === pool.name)) };
  show("charts", { pool, frame }, drawCharts);
}

function report(problem) {
  byId("problem").hidden = !problem;
  if (byId("problem").textContent !== (problem ?? "")) byId("problem").textContent = problem ?? "";
  document.body.classList.toggle("stale", Boolean(problem));
}

function render() {
  if (!state) return;
  const { cluster, fleet, blockers, problem } = state;
  report(problem);
  const unmanaged = fleet && !fleet.pools.length ? " has no PowerPool. “wattnap estimate” says what one would save." : "";
  byId("cluster").textContent = fleet ? cluster + unmanaged : `Reading ${cluster}…`;
  document.querySelector("main").hidden = !fleet;
  if (!fleet) return;
  show("figures", figures(fleet), (all) => all.map(([value, caption]) => html("div", {}, html("b", {}, value), caption)));
  drawGrid(fleet, selected?.kind === "node" && selected.name);
  drawDays(fleet);
  show("pending", [fleet.pending, fleet.pendingCount], ([pods, total]) => [
    pods.length ? rows(pods.map((pod) => link("pod", pod))) : html("p", {}, "No pod waits for a node."),
    total > pods.length && html("p", {}, `And ${number(total - pods.length)} more.`),
  ]);
  show("blockers", blockers, (owners) =>
    owners?.length ? rows(owners.map(blocker)) : html("p", {}, owners ? "Nothing blocks a node." : "Working them out…"),
  );
}

function explanation({ facts, said }) {
  if (!said) return html("p", {}, "It is gone, or cannot be read now.");
  const part = (title, items) => items?.length && [html("h3", {}, title), rows(items)];
  return [
    facts && html("p", {}, facts),
    html("p", {}, said.reason && html("b", {}, `${said.reason}: `), `${said.message}.`),
    said.advice && html("p", {}, said.advice),
    part("It is kept awake by", said.blockers?.map((each) => [html("b", {}, each.owner), html("p", {}, each.message), html("p", {}, each.fix)])),
    part("Events", said.events.map((each) => [html("b", {}, each.reason), ` ${clock(Date.parse(each.time) / 1000)}`, html("p", {}, each.message)])),
    said.eventsProblem && html("p", {}, said.eventsProblem),
    said.pods?.length && [html("h3", {}, "Pods"), html("p", {}, said.pods.join(", "))],
  ];
}

async function explain() {
  const asked = selected;
  if (!asked) return;
  const reply = await fetch(`api/${asked.kind}?${new URLSearchParams({ name: asked.name })}`).catch(() => null);
  const said = reply?.ok ? await reply.json() : null;
  const node = asked.kind === "node" && state.fleet.nodes.find((each) => each.name === asked.name);
  if (asked === selected) show("explanation", { facts: node && describe(node), said }, explanation);
}

function select(subject) {
  selected = subject;
  byId("details").hidden = !subject;
  byId("subject").textContent = subject?.name ?? "";
  show("explanation", null, () => html("p", {}, "Reading…"));
  if (subject) byId("details").scrollIntoView({ block: "nearest" });
  else opener?.focus();
  render();
  explain();
}

async function poll() {
  try {
    const reply = await fetch("api/fleet", { headers: { "If-None-Match": tag }, signal: AbortSignal.timeout(10000) });
    if (reply.status !== 304) [state, tag] = [await reply.json(), reply.headers.get("ETag")];
  } catch {
    return report("“wattnap ui” does not answer, so this is out of date.");
  } finally {
    setTimeout(poll, POLL_MS);
  }
  render();
}

document.addEventListener("click", ({ target }) => {
  if (!target.dataset?.kind) return;
  opener = target;
  select({ ...target.dataset });
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && select(null));
byId("close").addEventListener("click", () => select(null));
byId("pool").addEventListener("change", render);
setInterval(explain, DETAILS_MS);
poll();
