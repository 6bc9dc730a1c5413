// The Playground view: a shop whose clicks are real events.

import { byId, el, nothing, onSubmit, show } from "./dom.js";
import { reporting } from "./faults.js";
import { tinted } from "./items.js";
import { get, post } from "./server.js";
import { showVisitor } from "./visitor.js";

const SHOPPER = "nextclick.shopper";
const SHOWN_DEPARTMENTS = 12;
const SETTLING_MS = 250;
let products = [];
let department = null;
let onScreen = null;

function shopper() {
  if (!sessionStorage.getItem(SHOPPER)) {
    sessionStorage.setItem(SHOPPER, `playground-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`);
  }
  return sessionStorage.getItem(SHOPPER);
}

function departmentButton(name) {
  const onclick = () => {
    department = name;
    showShop();
  };
  return tinted(el("button.chip", name ?? "All", { onclick, ariaPressed: name === department }), name);
}

function productButton(item) {
  const content = [el("b", item.title), el("small", item.categories[0] ?? "")];
  const properties = { onclick: () => view(item), ariaPressed: item.item_id === onScreen?.item_id };
  return tinted(el("button.product", content, { ...properties, title: item.item_id }), item.categories[0]);
}

function showShop() {
  const names = [...new Set(products.flatMap((item) => item.categories.slice(0, 1)))].slice(0, SHOWN_DEPARTMENTS);
  const shelf = products.filter((item) => !department || item.categories.includes(department));
  names.sort();
  shelf.sort((a, b) => a.title.localeCompare(b.title));
  show("departments", ...(names.length ? [null, ...names] : []).map(departmentButton));
  show("products", ...shelf.map(productButton), !shelf.length && nothing("Load a catalogue or train a model"));
  byId("viewing").textContent = onScreen ? `On screen: ${onScreen.title}` : "Click a product to view it";
  byId("cart").disabled = byId("purchase").disabled = !onScreen;
  byId("shopper").textContent = shopper();
}

export async function refreshPlayground() {
  if (!products.length) products = await get("console/products");
  showShop();
  await showVisitor("shopper", shopper(), { item_id: onScreen?.item_id, choose: view });
}

const refresh = () => reporting("view", refreshPlayground);

async function send(click) {
  refresh();
  await reporting("click", () => post("v1/events", { user_id: shopper(), ...click }));
  setTimeout(refresh, SETTLING_MS);
}

function view(item) {
  onScreen = item;
  send({ item_id: item.item_id, event_type: "view" });
}

for (const event_type of ["cart", "purchase"]) {
  byId(event_type).onclick = () => send({ item_id: onScreen.item_id, event_type });
}

onSubmit(byId("search"), ({ query }) => {
  onScreen = null;
  send({ query, event_type: "search" });
});

byId("restart").onclick = () => {
  sessionStorage.removeItem(SHOPPER);
  byId("search").reset();
  [products, department, onScreen] = [[], null, null];
  refresh();
};
