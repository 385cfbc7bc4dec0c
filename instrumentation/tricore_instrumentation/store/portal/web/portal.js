// Show the view that the address names. A view is a function of its parameters and the store's overview.

import { address, filtersOf, here, refresh } from "address.js";
import { ApiError, keepToken, overview, takeTokenFromAddress } from "api.js";
import { browse } from "browse.js";
import { clusters } from "clusters.js";
import { communication } from "communication.js";
import { fill, html } from "dom.js";
import { entry } from "entry.js";
import { showFilters } from "filters.js";
import { mixes } from "mixes.js";
import { proxy } from "proxy.js";
import { report } from "report.js";
import { spread } from "spread.js";
import { startTheme } from "theme.js";
import { tokenForm } from "token.js";
import { hideTooltip } from "tooltip.js";
import { trend } from "trend.js";
import { upload } from "upload.js";
import { anchor, empty, redrawAll, working } from "widgets.js";

const THEME = "tricore-theme";
const VIEWS = new Map([
  ["browse", { show: browse, tab: "Browse", isFiltered: true }],
  ["mixes", { show: mixes, tab: "Mixes", isFiltered: true }],
  ["clusters", { show: clusters, tab: "Clusters", isFiltered: true }],
  ["proxy", { show: proxy, tab: "Proxy" }],
  ["communication", { show: communication, tab: "Communication", isFiltered: true }],
  ["trend", { show: trend, tab: "Versions", isFiltered: true }],
  ["spread", { show: spread, tab: "Spread", isFiltered: true }],
  ["upload", { show: upload, tab: "Upload" }],
  ["entry", { show: entry }],
  ["report", { show: report }],
]);

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const home = () => anchor("Browse the store", address("browse"), "button");
let [latest, shownPage] = [0, ""];

const welcome = () =>
  empty(
    "The store is empty",
    "Upload a record or a profile, or add one with `tricore store add`. " +
      "`tricore store fill` adds the bundled apps' profiles, as benchmarks to compare yours with.",
    anchor("Upload", address("upload"), "button primary"),
  );

/** The tabs' links keep the filters, if both this view and the other have them. */
function showTabs(view, params) {
  const kept = VIEWS.get(view)?.isFiltered ? filtersOf(params) : "";
  const tab = ([name, { tab: title, isFiltered }]) => {
    const href = address(name, {}, isFiltered ? kept : "");
    return title && html("a", { href, "aria-current": name === view && "page" }, title);
  };
  fill(byId("tabs"), [...VIEWS].map(tab));
}

/** The view's nodes, and the overview if the filters are to be shown. */
async function content(view, params) {
  const route = VIEWS.get(view);
  if (!route) return [empty("There is no such page", "The link may have been cut short.", home())];
  try {
    const known = await overview();
    byId("token").hidden = !known.tokens;
    if (route.isFiltered && !Object.keys(known.facets.kind).length) return [welcome()];
    return [await route.show(params, known), route.isFiltered && known];
  } catch (error) {
    if (!(error instanceof ApiError)) console.error(error);
    return [error.status === 401 ? tokenForm() : empty("This cannot be shown", error.message, home())];
  }
}

async function show() {
  takeTokenFromAddress();
  const [{ view, params }, ticket] = [here(), ++latest];
  showTabs(view, params);
  const [nodes, known] = await content(view, params);
  if (ticket !== latest) return;
  const [focused, page] = [document.activeElement.ariaLabel, `${view} ${params.get("id")} ${params.get("page")}`];
  const hadFocus = main.contains(document.activeElement);
  showFilters(params, known?.facets);
  fill(main, nodes);
  hideTooltip();
  redrawAll();
  document.title = `${VIEWS.get(view)?.tab ?? main.querySelector("h1").textContent} · tricore portal`;
  if (page !== shownPage) scrollTo(0, 0);
  shownPage = page;
  const again = hadFocus && focused && main.querySelector(`[aria-label="${CSS.escape(focused)}"]:not([role])`);
  (again || main.querySelector("[data-first]"))?.focus({ preventScroll: true });
}

startTheme(byId("theme"), redrawAll);
const { dataset } = document.documentElement;
if ((localStorage.getItem(THEME) ?? dataset.theme) !== dataset.theme) byId("theme").click();
byId("theme").addEventListener("click", () => localStorage.setItem(THEME, dataset.theme));
byId("token").onclick = () => (keepToken(null), (byId("token").hidden = true), refresh());
addEventListener("resize", redrawAll);
addEventListener("hashchange", () => working(show));
refresh();
