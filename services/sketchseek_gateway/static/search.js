// The Search view: the query controls and the grid of results.

import { getJson, postForm } from "./api.js";
import { clearAttachment, getAttachmentFields, setAttachmentListener } from "./attachment.js";
import { DrawingCanvas } from "./canvas.js";
import { createCard } from "./cards.js";
import { createButton, createElement, getElement, setChildren } from "./dom.js";
import { createFeedbackButton } from "./feedback.js";
import { formatCount, getLemma } from "./format.js";
import { clamp } from "./geometry.js";
import { updateParts } from "./parts.js";
import { coalesceCalls, sleep } from "./tasks.js";

const PAGE_SIZE = 48;
const MAX_PAGE_SIZE = 1000; // The API's limit on `top`.
const RETRY_DELAY_MS = 500;
const TYPING_DEBOUNCE_MS = 200;
const MAX_SINGLE_COLUMN_WIDTH = 720; // The breakpoint in style.css, in CSS pixels.
const FILTER_CAPTIONS = { folder: "In", label: "Labelled", under: "Kind of", format: "Format" };

const resultsGrid = getElement("results");
const chipsRow = getElement("chips");
const moreButton = getElement("more-button");
const textInput = getElement("text-input");
const filtersForm = getElement("filters");
const partsButton = getElement("parts-button");

const drawing = new DrawingCanvas(getElement("canvas"), handleDrawingChange);
const schedulePartsUpdate = coalesceCalls((isStale) => updateParts(drawing, isStale));

/** The selected "Looks like" chip, or "". */
let selectedConcept = "";
/** The request whose results are in the grid, and how many of them have been loaded. */
let displayed = { request: null, loadedCount: 0, hasMore: false };
/** Whether the next search repeats the displayed one, and so keeps the loaded pages and the scroll position. */
let isNextSearchRefresh = false;
let typingTimer;

/** Read the controls. With no sketch, text or attachment, the request lists the models instead of searching. */
function buildRequest() {
  const formEntries = [...new FormData(filtersForm)].map(([name, value]) => [name, value.trim()]);
  const { method, ...filters } = Object.fromEntries(formEntries);
  const query = { sketch: drawing.toFile(), text: textInput.value.trim(), ...getAttachmentFields() };
  const isListing = !Object.values(query).some(Boolean);
  const fields = isListing ? filters : { ...query, ...filters, concept: selectedConcept, method };
  return { isListing, sketch: query.sketch, fields };
}

async function fetchPage({ isListing, fields }, offset, limit = PAGE_SIZE) {
  const pageFields = { ...fields, offset, top: limit };
  if (!isListing) return postForm("search", pageFields);
  const { models, total } = await getJson("models", pageFields);
  return { results: models, total, concepts: [], parts: [], close: true };
}

const scheduleSearch = coalesceCalls(async (isStale) => {
  const request = buildRequest();
  const isRefresh = isNextSearchRefresh;
  const limit = isRefresh ? clamp(displayed.loadedCount, PAGE_SIZE, MAX_PAGE_SIZE) : PAGE_SIZE;
  isNextSearchRefresh = true;
  resultsGrid.ariaBusy = "true";

  let response;
  try {
    response = await fetchPage(request, 0, limit);
  } catch (error) {
    if (error.status === 429) {
      await sleep(RETRY_DELAY_MS);
      scheduleSearch();
      return;
    }
    response = { results: [], total: 0, concepts: [], failure: error };
  }
  displayed = { request, loadedCount: response.results.length, hasMore: response.results.length === limit };
  renderResponse(response, request);
  if (!isRefresh && innerWidth > MAX_SINGLE_COLUMN_WIDTH) scrollTo(0, 0);
  resultsGrid.ariaBusy = String(isStale());
});

/** Search for a changed query, from the first page. */
function startSearch() {
  isNextSearchRefresh = false;
  scheduleSearch();
}

/** Repeat the current search after the library has changed. */
export function refreshResults() {
  scheduleSearch();
}

export function setFilter(name, value) {
  filtersForm.elements[name].value = value;
  startSearch();
}

/** Clear the drawing, the text and the selected concept. The filters and the attachment stay. */
export function clearQuery() {
  textInput.value = "";
  selectedConcept = "";
  drawing.clear();
}

async function loadNextPage() {
  const state = displayed;
  if (!state.hasMore) return;
  state.hasMore = false; // Prevents a second request for the same page.
  const { results } = await fetchPage(state.request, state.loadedCount).catch((error) => {
    state.hasMore = true;
    throw error;
  });
  if (displayed !== state) return;
  state.loadedCount += results.length;
  state.hasMore = results.length === PAGE_SIZE;
  resultsGrid.append(...results.map((result) => createResultCard(result, state.request)));
  moreButton.hidden = !state.hasMore;
}

function renderResponse(response, request) {
  const focusedId = document.activeElement.closest("#results > li")?.dataset.id;
  reconcileCards(response.results.map((result) => createResultCard(result, request)));
  if (focusedId) resultsGrid.querySelector(`[data-id="${focusedId}"] button`)?.focus({ preventScroll: true });
  resultsGrid.classList.toggle("low-confidence", response.close === false);
  getElement("notice").textContent = getNotice(response, request);
  moreButton.hidden = !displayed.hasMore;
  renderChips(response, request);
}

/** Reuse the unchanged cards, so that a search refetches no thumbnail, and a refresh loses no click in progress. */
function reconcileCards(newCards) {
  const getMarkup = (card) => card.outerHTML.replace(/ src="blob:[^"]*"/, "");
  const existingCards = new Map([...resultsGrid.children].map((card) => [getMarkup(card), card]));
  const cards = new Set(newCards.map((card) => existingCards.get(getMarkup(card)) ?? card));
  for (const card of [...resultsGrid.children]) {
    if (!cards.has(card)) card.remove();
  }
  for (const [index, card] of [...cards].entries()) {
    const occupant = resultsGrid.children[index] ?? null;
    if (occupant !== card) resultsGrid.insertBefore(card, occupant);
  }
}

function createResultCard(result, { sketch }) {
  const directoryName = result.path
    .replace(/^upload:\/\w+/, "")
    .split(/[/\\]+/)
    .at(-2);
  const category = result.label || (result.synset && getLemma(result.synset)) || directoryName;
  const copiesText = result.copies?.length && `+${formatCount(result.copies.length, "copy", "copies")}`;
  const card = createCard(result, [category, copiesText].filter(Boolean).join(" · "));
  card.dataset.id = result.id;
  // The panel shows the contributions, so reconcileCards must replace a card when they change.
  card.dataset.contributions = JSON.stringify(result.because ?? []);
  if (sketch) card.append(createFeedbackButton(result, () => displayed.request.sketch, refreshResults));
  return card;
}

function getActiveFilterNames(fields) {
  return Object.keys(FILTER_CAPTIONS).filter((name) => fields[name]);
}

function getNotice({ failure, results, close: hasCloseMatch, parts }, { isListing, fields }) {
  if (failure) return failure.message;
  if (!results.length) {
    if (getActiveFilterNames(fields).length || fields.concept) return "No model passes these filters.";
    return "There are no models yet. Add some, or start with: sketchseek serve DIRECTORY";
  }
  if (!hasCloseMatch) return "Nothing in the library is close to this drawing. These are the nearest.";
  if (!isListing && fields.method === "semantic" && !parts.length) {
    return "The part model knows no class like this, so shape alone ranks it.";
  }
  return "";
}

function renderChips({ concepts, total }, { isListing, fields }) {
  const focusedText = document.activeElement.closest("#chips button")?.textContent;
  const uniqueWords = new Set([...concepts.map(({ word }) => word), selectedConcept]);
  const words = isListing ? [] : [...uniqueWords].filter(Boolean);
  let caption = "";
  if (isListing) caption = formatCount(total, "model");
  else if (words.length) caption = "Looks like";
  setChildren(
    chipsRow,
    createElement("span", { className: "muted" }, caption),
    words.map(createConceptChip),
    getActiveFilterNames(fields).map((name) => createFilterChip(name, fields[name])),
  );
  [...chipsRow.querySelectorAll("button")].find((chip) => chip.textContent === focusedText)?.focus();
}

function createConceptChip(word) {
  const toggleConcept = () => {
    selectedConcept = word === selectedConcept ? "" : word;
    startSearch();
  };
  return createButton(word, toggleConcept, { ariaPressed: String(word === selectedConcept) });
}

function createFilterChip(name, value) {
  const text = `${FILTER_CAPTIONS[name]} ${name === "under" ? getLemma(value) : value} ✕`;
  return createButton(text, () => setFilter(name, ""), { ariaPressed: "true", title: "Remove this filter" });
}

function setErasing(isErasing) {
  drawing.isErasing = isErasing;
  getElement("eraser-button").ariaPressed = String(isErasing);
  getElement("canvas").classList.toggle("erasing", isErasing);
}

// A query has one sketch: whichever of the drawing and the attachment changed last clears the other.
function handleDrawingChange() {
  const hasStrokes = drawing.strokes.length > 0;
  getElement("canvas-placeholder").hidden = hasStrokes;
  getElement("undo-button").disabled = !drawing.canUndo;
  getElement("clear-button").disabled = !hasStrokes;
  if (hasStrokes && getAttachmentFields().sketch) clearAttachment();
  if (!hasStrokes) {
    selectedConcept = "";
    setErasing(false);
  }
  startSearch();
  schedulePartsUpdate();
}

function handleAttachmentChange() {
  if (getAttachmentFields().sketch) drawing.clear();
  selectedConcept = "";
  startSearch();
}

function handleShortcut(event) {
  if (getElement("search-view").hidden || event.target.closest?.("input, select, dialog")) return;
  const hasModifier = event.ctrlKey || event.metaKey;
  if (hasModifier && event.key === "z") drawing.undo();
  else if (!hasModifier && event.key === "e") setErasing(!drawing.isErasing);
  else if (!hasModifier && event.key === "/") textInput.focus();
  else return;
  event.preventDefault();
}

setAttachmentListener(handleAttachmentChange);
addEventListener("keydown", handleShortcut);

getElement("canvas").addEventListener("pointerdown", () => {
  getElement("canvas-placeholder").hidden = true;
});
getElement("eraser-button").addEventListener("click", () => setErasing(!drawing.isErasing));
getElement("undo-button").addEventListener("click", () => drawing.undo());
getElement("clear-button").addEventListener("click", () => drawing.clear());
partsButton.addEventListener("click", () => {
  partsButton.ariaPressed = String(partsButton.ariaPressed !== "true");
  schedulePartsUpdate();
});
textInput.addEventListener("input", () => {
  clearTimeout(typingTimer);
  selectedConcept = "";
  typingTimer = setTimeout(startSearch, TYPING_DEBOUNCE_MS);
});
filtersForm.addEventListener("change", startSearch);
filtersForm.addEventListener("submit", (event) => event.preventDefault());
moreButton.addEventListener("click", loadNextPage);

// Infinite scrolling: load the next page shortly before the button becomes visible.
const moreButtonObserver = new IntersectionObserver(
  ([entry]) => {
    if (entry.isIntersecting) loadNextPage();
  },
  { rootMargin: "300px" },
);
moreButtonObserver.observe(moreButton);
