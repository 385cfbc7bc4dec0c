// Requests to the server's REST API. The token stays in this browser, and is never part of a request's address.

import { html } from "dom.js";

const KEY = "tricore-token";
const FRESH_MILLISECONDS = 20000;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function keepToken(text, lasting) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
  if (text) (lasting ? localStorage : sessionStorage).setItem(KEY, text);
  known = null;
}

/** `tricore serve` prints its token after a #, which browsers send to no server. Keep it, and clear the address. */
export function takeTokenFromAddress() {
  const found = /^#token=([!-~]+)$/.exec(location.hash);
  if (!found) return;
  keepToken(found[1], true);
  history.replaceState(null, "", "#/");
}

async function reason(response) {
  const { detail } = await response.json().catch(() => ({}));
  const listed = Array.isArray(detail) && detail.map(({ loc, msg }) => `${loc.at(-1)}: ${msg}.`).join(" ");
  return listed || detail || `The server answered ${response.status} ${response.statusText}.`;
}

export async function request(path, params = "", options = {}) {
  const headers = { ...options.headers, ...(token() && { Authorization: `Bearer ${token()}` }) };
  const response = await fetch(`api/${path}?${new URLSearchParams(params)}`, { ...options, headers }).catch(() => {
    throw new ApiError(0, "The server does not answer. Is `tricore serve` still running?");
  });
  if (options.method) known = null;
  if (!response.ok) throw new ApiError(response.status, await reason(response));
  return response;
}

export const fetchJson = async (...what) => (await request(...what)).json();
export const entryPath = (id, part) => `entries/${encodeURIComponent(id)}${part ? `/${part}` : ""}`;

export function relabel(id, labels) {
  const headers = { "Content-Type": "application/json" };
  return fetchJson(entryPath(id), "", { method: "PATCH", headers, body: JSON.stringify(labels) });
}

export const remove = (id) => request(entryPath(id), "", { method: "DELETE" });

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export const download = async (path, params, name) => save(await (await request(path, params)).blob(), name);

let known = null;

/** The user's rights, and the values for menus. They are cached briefly, or until the user makes a change. */
export async function overview() {
  if (known && Date.now() - known.time < FRESH_MILLISECONDS) return known;
  const access = await fetchJson("access");
  const facets = await fetchJson("facets");
  return (known = { ...access, facets, mayWrite: access.may === "write", time: Date.now() });
}
