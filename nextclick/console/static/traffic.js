// The tiles above every view, and the Traffic view.

import { bars, lineChart } from "./charts.js";
import { byId, el, show } from "./dom.js";
import { UNKNOWN, count, counted, duration, percent, sum } from "./numbers.js";
import { get } from "./server.js";

const KEPT_MS = 300_000;
const RECENT_MS = 60_000;
const RATE_MS = 5_000;
let readings = [];

export const latestReading = () => readings.at(-1);

const lagOf = (reading) => sum(Object.values(reading.lag));
const rejectedOf = (reading) => sum(Object.values(reading.rejected));
const qualityOf = (reading, name) => sum(Object.values(reading.quality).map((counts) => counts[name]));

/** Return the oldest reading at most `ms` before `reading`, or else the one before it. */
function earlier(reading, ms) {
  const older = readings.slice(0, readings.indexOf(reading));
  return older.find((other) => other.time_ms >= reading.time_ms - ms) ?? older.at(-1);
}

function rateAt(reading) {
  const before = earlier(reading, RATE_MS);
  const accepted = before && reading.outcomes.accepted - before.outcomes.accepted;
  return before && (1000 * accepted) / (reading.time_ms - before.time_ms);
}

/** Return [label, count] for each band of latency, since `before` if it is given. */
function latencies(reading, before) {
  return reading.latency.map(({ bound_ms, events }, band) => [
    bound_ms ? `≤ ${duration(bound_ms)}` : `> ${duration(reading.latency[band - 1].bound_ms)}`,
    events - (before?.latency[band].events ?? 0),
  ]);
}

function quantile(bands, share) {
  let left = share * sum(bands.map(([, events]) => events));
  return left ? bands.find(([, events]) => (left -= events) <= 0)[0] : UNKNOWN;
}

function tile(name, value, detail, alarming = false) {
  return el(alarming ? "div.card.tile.alarming" : "div.card.tile", [el("h2", name), el("b", value), el("small", detail)]);
}

function tiles(now) {
  const [rate, rejected] = [rateAt(now), rejectedOf(now)];
  const before = earlier(now, RECENT_MS) ?? now;
  const [bands, span] = latencies(now, before).some(([, events]) => events)
    ? [latencies(now, before), `last ${Math.round((now.time_ms - before.time_ms) / 1000)} s`]
    : [latencies(now), "all time"];
  const judged = qualityOf(now, "judged");
  return [
    tile("Traffic", rate === undefined ? UNKNOWN : `${count(rate)} /s`, `${count(now.outcomes.accepted)} accepted`),
    tile("Lag", now.lag ? count(lagOf(now)) : UNKNOWN, "records not yet committed", !now.lag),
    tile("Median latency", quantile(bands, 0.5), `p99 ${quantile(bands, 0.99)}, ${span}`),
    tile("Live hit rate", percent(qualityOf(now, "hits"), judged), `of ${counted(judged, "next click")}`),
    tile("Dead letters", count(rejected), "events rejected", rejected > 0),
  ];
}

function showHealth(text, well) {
  Object.assign(byId("health"), { textContent: text, className: well ? "pill well" : "pill unwell" });
}

export async function refreshTraffic() {
  const now = await get("console/status").catch((error) => {
    showHealth("Figures are out of date", false);
    document.body.classList.add("stale");
    throw error;
  });
  showHealth(now.lag ? (now.model ? `Model ${now.model}` : "No model yet") : "Kafka does not answer", now.lag);
  document.body.classList.remove("stale");
  now.time_ms = performance.now();
  // A count that went down means that Redis was emptied or restored, and no rate spans that.
  const comparable = (old) => old.outcomes.accepted <= now.outcomes.accepted;
  readings = readings.every(comparable) ? readings.filter((old) => old.time_ms > now.time_ms - KEPT_MS) : [];
  readings.push(now);

  show("tiles", ...tiles(now));
  show("rate-chart", lineChart(readings.slice(1).map((one) => [one.time_ms, rateAt(one)])));
  show("lag-chart", lineChart(readings.filter((one) => one.lag).map((one) => [one.time_ms, lagOf(one)])));
  show("latency", bars(latencies(now), "No list has been delivered yet"));
  const { retimed, ...outcomes } = { ...now.outcomes, rejected: rejectedOf(now) };
  const note = retimed && el("p.note", `${counted(retimed, "time")} in the future replaced by a worker's clock`);
  show("outcomes", bars(Object.entries(outcomes), "No event has arrived yet"), note);
  show("dead-letters", bars(Object.entries(now.rejected), "None"));
}
