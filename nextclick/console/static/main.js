// Switching between the views, and keeping the open one fresh.

import { byId } from "./dom.js";
import { reporting } from "./faults.js";
import { refreshInspector } from "./inspector.js";
import { refreshModels } from "./models.js";
import { refreshPlayground } from "./playground.js";
import { refreshTraffic } from "./traffic.js";

const POLL_MS = 1000;
const VIEWS = new Map([
  ["#playground", refreshPlayground],
  ["#traffic", () => {}],
  ["#models", refreshModels],
  ["#visitors", refreshInspector],
]);

const openView = () => (VIEWS.has(location.hash) ? location.hash : "#playground");
const refreshView = () => reporting("view", VIEWS.get(openView()));

function switchView() {
  for (const link of document.querySelectorAll("nav a")) {
    const open = link.hash === openView();
    link.ariaCurrent = open ? "page" : null;
    byId(`${link.hash.slice(1)}-view`).hidden = !open;
  }
}

async function poll(refresh) {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MS, refresh);
}

addEventListener("hashchange", () => {
  switchView();
  refreshView();
});
switchView();
poll(() => reporting("traffic", refreshTraffic));
poll(refreshView);
