// Builds elements. Text goes in only as text nodes, so a name from the cluster is never markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

const shown = new Map();

// Redraws a part only if its data has changed, and gives the focus back to the same button.
export function show(id, data, draw) {
  const text = JSON.stringify(data);
  if (shown.get(id) === text) return;
  shown.set(id, text);
  const part = byId(id);
  const focused = part.contains(document.activeElement) && document.activeElement.dataset.name;
  part.replaceChildren(...[draw(data)].flat(2).filter(Boolean));
  [...part.querySelectorAll("button")].find((each) => each.dataset.name === focused)?.focus();
}

export const number = (value) =>
  value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

export const watts = (value) => (Math.abs(value) < 10000 ? `${number(value)} W` : `${number(value / 1000)} kW`);

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const clock = (seconds) =>
  new Date(seconds * 1000).toLocaleString("en-GB", { weekday: "short", hour: "2-digit", minute: "2-digit" });
