// The Tree view: the models by WordNet synset.

import { getJson } from "./api.js";
import { createCard, createThumbnail } from "./cards.js";
import { createButton, createElement, createMutedParagraph, paginateItems } from "./dom.js";
import { formatCount, getLemma } from "./format.js";
import { setFilter } from "./search.js";

const CHILDREN_PER_PAGE = 40;
const MAX_PREVIEW_MODELS = 24;
const MAX_LISTED_PARTS = 24;
const MAX_BREADCRUMB_ANCESTORS = 4;

/** Render the branch at `synset`, or the root if `synset` is "". */
export function renderTreeView(synset) {
  return synset ? renderBranch(synset) : renderRoot();
}

async function renderRoot() {
  const root = await getJson("tree");
  return [
    createElement("h2", {}, "Everything"),
    createMutedParagraph(
      "Models are grouped under WordNet's nouns, by their labels, their names and their shapes. Open one to correct it.",
    ),
    ...renderChildren(root),
  ];
}

async function renderBranch(synset) {
  const [branch, { models, total }] = await Promise.all([
    getJson("tree", { synset }),
    getJson("models", { under: synset, top: MAX_PREVIEW_MODELS }),
  ]);
  const searchSubtree = () => {
    setFilter("under", branch.synset);
    location.hash = "search";
  };
  const cards = models.map((model) => createCard(model));
  return [
    renderBreadcrumbs(branch),
    createElement("h2", {}, getLemma(branch.synset)),
    createMutedParagraph(branch.gloss),
    branch.parts.length > 0 && createMutedParagraph(`Has: ${branch.parts.slice(0, MAX_LISTED_PARTS).join(", ")}`),
    createButton(`Search among ${formatCount(total, "model")}`, searchSubtree, { className: "primary" }),
    ...renderChildren(branch),
    createElement("ul", { className: "grid" }, cards),
  ];
}

/** `hypernyms` runs from the parent to WordNet's root, which the "Everything" link replaces. */
function renderBreadcrumbs({ hypernyms }) {
  const createLink = (text, synset) => createButton(text, () => navigateToSynset(synset), { className: "link" });
  const ancestors = hypernyms.slice(0, -1).slice(0, MAX_BREADCRUMB_ANCESTORS).reverse();
  const ancestorLinks = ancestors.flatMap((synset) => [" › ", createLink(getLemma(synset), synset)]);
  return createMutedParagraph(createLink("Everything", ""), ancestorLinks);
}

function renderChildren({ children }) {
  const grid = createElement("ul", { className: "grid synset-grid" });
  return paginateItems(grid, children, createSynsetCard, CHILDREN_PER_PAGE);
}

function createSynsetCard({ synset, gloss, models: modelCount, samples: sampleIds }) {
  const content = [
    createElement("div", {}, sampleIds.map(createThumbnail)),
    createElement("span", {}, getLemma(synset), createElement("small", {}, modelCount.toLocaleString())),
  ];
  const button = createButton(content, () => navigateToSynset(synset), { className: "synset-card", title: gloss });
  return createElement("li", {}, button);
}

function navigateToSynset(synset) {
  location.hash = `tree/${encodeURIComponent(synset)}`;
}
