// Entry point: hash routing, and polling of the library's status.

import { getJson } from "./api.js";
import { createElement, createMutedParagraph, getElement, setChildren, showToast } from "./dom.js";
import { renderDuplicatesView } from "./duplicates.js";
import { formatCount } from "./format.js";
import { renderLibraryView } from "./library.js";
import "./panel.js";
import { refreshResults } from "./search.js";
import { signIn } from "./session.js";
import { coalesceCalls, sleep } from "./tasks.js";
import { renderTreeView } from "./tree.js";

const POLL_INTERVAL_MS = 2000;
// While a library with more models than this is being indexed, the grid is not refreshed, so that cards do not move
// under the pointer.
const MAX_LIVE_REFRESH_MODEL_COUNT = 100;

/** The views that are rendered on each navigation. The search view is static HTML, and keeps its state. */
const VIEWS = {
  tree: { render: renderTreeView, loadingMessage: "Arranging the models…" },
  duplicates: { render: renderDuplicatesView, loadingMessage: "Comparing shapes. The first time takes longest…" },
  library: { render: renderLibraryView, loadingMessage: "" },
};

let latestNavigationId = 0;
let displayedVersion = "";

/** Show the view that the URL fragment names: `#VIEW` or `#VIEW/ARGUMENT`. */
async function renderRoute({ showLoadingMessage = true } = {}) {
  const [requestedName, argument = ""] = location.hash.slice(1).split("/");
  const viewName = Object.hasOwn(VIEWS, requestedName) ? requestedName : "search";
  const navigationId = ++latestNavigationId;
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.hash === `#${viewName}`;
    link.ariaCurrent = isCurrent ? "page" : null;
    getElement(`${link.hash.slice(1)}-view`).hidden = !isCurrent;
  }
  if (viewName === "search") return;

  const view = VIEWS[viewName];
  const container = getElement(`${viewName}-view`);
  if (showLoadingMessage) setChildren(container, createMutedParagraph(view.loadingMessage));
  const content = await view
    .render(decodeURIComponent(argument))
    .catch((error) => createElement("p", { role: "alert" }, error.message));
  if (navigationId === latestNavigationId) setChildren(container, content);
}

/** A restarted gateway has a new token, so a 401 signs in again. */
async function fetchStatus() {
  try {
    return await getJson("status");
  } catch (error) {
    if (error.status !== 401) throw error;
    await signIn();
    return getJson("status");
  }
}

const pollStatus = coalesceCalls(async () => {
  const status = await fetchStatus().catch(() => null);
  if (!status) {
    getElement("status-summary").textContent = "Not connected";
    return;
  }
  renderStatus(status);

  const version = status.pending && status.models > MAX_LIVE_REFRESH_MODEL_COUNT ? "indexing" : status.version;
  if (version === displayedVersion) return;
  displayedVersion = version;
  refreshResults();
  if (location.hash === "#library") renderRoute({ showLoadingMessage: false });
});

function renderStatus({ models: modelCount, pending: pendingCount, skipped, classic: hasClassicFeatures }) {
  const phrases = [
    formatCount(modelCount, "model"),
    pendingCount && `indexing ${pendingCount.toLocaleString()}`,
    skipped.length && `${skipped.length.toLocaleString()} skipped`,
  ];
  getElement("status-summary").textContent = phrases.filter(Boolean).join(" · ");

  const progressBar = getElement("indexing-progress");
  progressBar.hidden = !pendingCount;
  progressBar.max = modelCount + pendingCount || 1;
  progressBar.value = modelCount;

  for (const option of document.querySelectorAll("option.classic")) {
    option.hidden = !hasClassicFeatures;
    option.disabled = !hasClassicFeatures;
  }
}

addEventListener("unhandledrejection", ({ reason }) => showToast(reason.message));
addEventListener("hashchange", () => renderRoute());
addEventListener("library-changed", () => {
  refreshResults();
  renderRoute({ showLoadingMessage: false });
  pollStatus();
});

await signIn();
renderRoute();
while (true) {
  if (!document.hidden) await pollStatus();
  await sleep(POLL_INTERVAL_MS);
}
