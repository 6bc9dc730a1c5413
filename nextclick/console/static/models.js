// The Models view: the versions, and how visitors move between the current one's interests.

import { el, nothing, show, styled, table } from "./dom.js";
import { describe, tinted } from "./items.js";
import { UNKNOWN, count, dateTime, percent } from "./numbers.js";
import { get } from "./server.js";
import { latestReading } from "./traffic.js";

const HEADINGS = ["Version", "Trained on", "From (UTC)", "To (UTC)", "Judged live", "Hit rate", "MRR"];
const LABELLED_STATES = 24; // beyond so many, a cell is too small for its number
let drawn;

function versionRow({ version, events, first_ms, last_ms }, current) {
  const { judged = 0, hits, reciprocal_ranks } = latestReading()?.quality[version] ?? {};
  return [
    el("span", [el("code", version), version === current && el("span.pill.well", "serving")]),
    `${count(events)} events`,
    dateTime(first_ms),
    dateTime(last_ms),
    count(judged),
    percent(hits, judged),
    judged ? (reciprocal_ranks / judged).toFixed(3) : UNKNOWN,
  ];
}

function heatMap(interests, transitions, itemOf) {
  const names = interests.map(({ items }) => items.map((id) => itemOf(id).title).join(", "));
  const cell = (from, to) => {
    const chance = transitions[from.id][to.id];
    const text = interests.length <= LABELLED_STATES && chance >= 0.005 ? `${Math.round(100 * chance)}%` : "";
    const title = `${percent(chance, 1)} from ${from.id} to ${to.id}`;
    return styled(el(chance > 0.3 ? "span.cell.hot" : "span.cell", text, { title }), { heat: Math.sqrt(chance) });
  };
  const rows = interests.flatMap((from, place) => [
    el("span.label", [el("b", from.categories[0] ?? ""), names[place]], { title: names[place] }),
    tinted(el("span.state", String(from.id)), from.categories[0]),
    ...interests.map((to) => cell(from, to)),
  ]);
  const columns = interests.map(({ id, categories }) => tinted(el("span.state", String(id)), categories[0]));
  return styled(el("div.heat", [el("span"), el("span"), ...columns, ...rows]), { states: interests.length });
}

async function showHeatMap() {
  const { version, interests, transitions } = await get("console/interests");
  // Interests of one category sit together, so that moves within it show as a block.
  interests.sort((a, b) => (a.categories[0] ?? "").localeCompare(b.categories[0] ?? ""));
  for (const interest of interests) interest.items.splice(2);
  const itemOf = await describe(interests.flatMap(({ items }) => items));
  show("heat-map", version ? heatMap(interests, transitions, itemOf) : nothing("No model is being served"));
  drawn = version;
}

export async function refreshModels() {
  const { current, versions } = await get("console/versions");
  const rows = versions.map((version) => versionRow(version, current));
  show("versions", rows.length ? table(HEADINGS, rows) : nothing("None yet: run nextclick train"));
  if (drawn !== current) await showHeatMap();
}
