// Items' titles and categories, and the colour that goes with a category.

import { el, styled } from "./dom.js";
import { post } from "./server.js";

const HUES = [215, 330, 165, 25, 85, 265, 190, 355, 50, 295];
const hues = new Map();

function hueOf(category) {
  if (!hues.has(category)) hues.set(category, HUES[hues.size % HUES.length]);
  return hues.get(category);
}

export function tinted(node, category) {
  if (!category) return node;
  node.classList.add("tinted");
  return styled(node, { hue: hueOf(category) });
}

export const chip = (text, category) => tinted(el("span.chip", text, { title: text }), category);

/** Return a function from each of these ids to its item. */
export async function describe(ids) {
  const wanted = [...new Set(ids.filter(Boolean))];
  const items = wanted.length ? await post("console/items", wanted) : [];
  const found = new Map(items.map((item) => [item.item_id, item]));
  return (id) => found.get(id);
}

export const itemChip = (item) => chip(item.title, item.categories[0]);
