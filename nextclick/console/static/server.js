// Requests to the server, with a prompt for the token when it needs one.

import { byId, onSubmit } from "./dom.js";

const TOKEN = "nextclick.token";
const PATIENCE_MS = 15_000;
const dialog = byId("login");

dialog.addEventListener("cancel", (event) => event.preventDefault());
onSubmit(dialog.querySelector("form"), ({ token }) => {
  sessionStorage.setItem(TOKEN, token.trim());
  dialog.querySelector("form").reset();
  dialog.close();
});

function askForToken(refused) {
  if (refused) byId("login-note").textContent = "That is not the admin token. Try again.";
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}

async function send(url, options = {}) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(PATIENCE_MS) });
    const isLesserToken = token && response.status === 403;
    if (response.status !== 401 && !isLesserToken) return response;
    // Another request may have been given a token while this one was on its way.
    if (token === sessionStorage.getItem(TOKEN)) await askForToken(token);
  }
}

async function documentOf(response) {
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Error(body?.error ?? `the server answered ${response.status}`);
  return body;
}

/** Return a route's JSON, or null if it has no such thing. Empty parameters are left out. */
export async function get(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const response = await send(query.size ? `${path}?${query}` : path);
  return response.status === 404 ? null : documentOf(response);
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return documentOf(await send(path, { method: "POST", headers, body: JSON.stringify(body) }));
}
