// A line over time, and bars.

import { el, nothing, styled } from "./dom.js";
import { count, percent, sum } from "./numbers.js";

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}

/** Draw [time in ms, value] points, with the newest at the right. */
export function lineChart(points) {
  if (points.length < 2) return nothing("Waiting for readings");
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const top = roundedUp(Math.max(2, ...points.map(([, value]) => value)));
  const line = points.map(([ms, value]) => `${(100 * (ms - start)) / (end - start)},${100 - (100 * value) / top}`);
  const plot = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": count(points.at(-1)[1]) },
    svg("path", { class: "rules", d: "M0 0H100M0 50H100M0 100H100" }),
    svg("polygon", { points: `0,100 ${line.join(" ")} 100,100` }),
    svg("polyline", { points: line.join(" ") }),
  );
  const axis = (name, labels) => el(`div.${name}`, labels.map((label) => el("span", label)));
  const ago = `${Math.round((end - start) / 1000)} s ago`;
  return el("div.chart", [axis("y", [top, top / 2, 0].map(count)), plot, axis("x", [ago, "now"])]);
}

export const meter = (share) => el("span.meter", [styled(el("span"), { share })]);

/** Draw [label, count] rows, each with its share of them all. */
export function bars(rows, whenEmpty) {
  const total = sum(rows.map(([, value]) => value));
  if (!total) return nothing(whenEmpty);
  const cells = rows.flatMap(([label, value]) => [
    el("span", label),
    meter(value / total),
    el("b", count(value)),
    el("small", percent(value, total)),
  ]);
  return el("div.bars", cells);
}
