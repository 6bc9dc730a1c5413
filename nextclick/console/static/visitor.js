// A visitor's state and list, for the playground and the inspector.

import { meter } from "./charts.js";
import { el, nothing, show } from "./dom.js";
import { chip, describe, itemChip, tinted } from "./items.js";
import { counted, dateTime } from "./numbers.js";
import { get } from "./server.js";

const SHOWN_ITEMS = 12;
const REASONS = new Map([
  ["recently_seen", "Seen recently"],
  ["often_next", "Often next"],
  ["likely_interest", "Likely interest"],
  ["long_term_taste", "Long-term taste"],
  ["popular", "Popular"],
  ["trending", "Trending"],
  ["clicked_next", "Next lately"],
  ["seen_together", "Seen together"],
  ["after_search", "Follows this search"],
  ["similar_visitors", "Similar visitors"],
  ["trending_in_interest", "Trending in the interest"],
  ["new_similar", "New and similar"],
  ["title_match", "Matches the search"],
  ["chosen_category", "In a chosen category"],
  ["in_catalog", "In the catalogue"],
]);

const requests = new Map();

function fact(name, heading, content, whenEmpty) {
  return el(`div.fact.${name}`, [el("h3", heading), content.length ? el("div.chips", content) : nothing(whenEmpty)]);
}

function sessionFacts({ session, timestamp }) {
  const events = `${session.truncated ? "over " : ""}${counted(session.events, "event")}`;
  return [el("b", events), el("small", `last at ${dateTime(timestamp)} UTC`, { title: `session ${session.id}` })];
}

function interestFacts(interest, itemOf) {
  const name = el("b", interest.categories.join(", ") || `Interest ${interest.id}`);
  return [name, el("div.chips", interest.items.map(itemOf).map(itemChip))];
}

function stateOf(features, interest, recent, itemOf) {
  const counts = Object.entries(features?.window ?? {}).filter(([type]) => type !== "truncated");
  const searches = (features?.searches ?? []).slice(0, SHOWN_ITEMS);
  return [
    fact("session", "Session", features ? sessionFacts(features) : [], "No events of this visitor"),
    fact("window", "Window", counts.map(([type, events]) => chip(`${type} × ${events}`)), "Empty"),
    fact("interest", "Interest", interest ? interestFacts(interest, itemOf) : [], "Not known yet"),
    fact("recent", "Recent items", recent.map(itemOf).map(itemChip), "None"),
    fact("searches", "Searches", searches.map((query) => chip(query)), "None"),
  ];
}

function entryOf({ item_id, score, reason, because }, best, itemOf, choose) {
  const item = itemOf(item_id);
  const why = (REASONS.get(reason) ?? reason) + (because ? ` · because of ${itemOf(because).title}` : "");
  const content = [
    tinted(el("span.rank"), item.categories[0]),
    el("span.what", [el("b", item.title), el("small", why, { title: why })]),
    el("span.score", [el("small", score.toFixed(3)), meter(best > 0 ? score / best : 0)]),
  ];
  const entry = choose ? el("button.entry", content, { onclick: () => choose(item) }) : el("div.entry", content);
  entry.title = item_id;
  return el("li", [entry]);
}

function listOf({ items, degraded }, itemOf, choose) {
  const best = Math.max(...items.map(({ score }) => score));
  return [
    degraded && el("p.warning", "Redis does not answer, so this list is not personal."),
    items.length ? el("ol", items.map((item) => entryOf(item, best, itemOf, choose))) : nothing("No items yet"),
  ];
}

/** Fill the cards PLACE-state and PLACE-list. With `choose`, the list's items can be clicked. */
export async function showVisitor(place, user_id, { item_id, choose } = {}) {
  const request = Symbol();
  requests.set(place, request);
  const list = await get("v1/recommendations", { user_id, item_id });
  const features = list.degraded ? null : await get("v1/features", { user_id });
  const recent = features?.recent_items.slice(0, SHOWN_ITEMS) ?? [];
  const listed = list.items.flatMap((item) => [item.item_id, item.because]);
  const itemOf = await describe([...listed, ...recent, ...(list.interest?.items ?? [])]);
  if (requests.get(place) !== request) return; // a later request has overtaken this one

  const state = list.degraded ? [nothing("Unknown")] : stateOf(features, list.interest, recent, itemOf);
  show(`${place}-state`, el("h2", "What the stream knows"), ...state);
  show(`${place}-list`, el("h2", "Recommended next"), ...listOf(list, itemOf, choose));
}
