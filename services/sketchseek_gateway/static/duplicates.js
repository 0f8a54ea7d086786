// The Duplicates view.

import { getJson } from "./api.js";
import { createCard } from "./cards.js";
import { createElement, createMutedParagraph, paginateItems } from "./dom.js";
import { formatCount, getFileName } from "./format.js";

const GROUPS_PER_PAGE = 20;
const MATCHES_PER_PAGE = 24;
const MATCH_TYPE_CAPTIONS = { identical: "the same bytes", resaved: "saved again", format: "another format" };

export async function renderDuplicatesView() {
  const groups = await getJson("duplicates");
  const title = groups.length ? `${formatCount(groups.length, "shape")} in more than one file` : "No duplicates";
  return [
    createElement("h2", {}, title),
    createMutedParagraph(
      "The same shape and colors under another name, format, size, pose or triangulation. Nothing here deletes a file.",
    ),
    ...paginateItems(createElement("div"), groups, renderGroup, GROUPS_PER_PAGE),
  ];
}

function renderGroup({ matches }) {
  const renderMatch = (match) => createCard(match, formatMatch(match) || "compared with this", "wrap-caption");
  const grid = paginateItems(createElement("ul", { className: "grid" }), matches, renderMatch, MATCHES_PER_PAGE);
  return createElement("div", { className: "duplicate-group" }, grid);
}

/** Return how a file differs from the first of its group, or "" for the first itself. */
function formatMatch({ kinds: matchTypes, scale, identical_to: identicalPath }) {
  const formatType = (type) => (type === "resized" ? `resized ×${scale}` : (MATCH_TYPE_CAPTIONS[type] ?? type));
  const captions = matchTypes.map(formatType);
  if (identicalPath && !matchTypes.includes("identical")) {
    captions.push(`the same bytes as ${getFileName(identicalPath)}`);
  }
  return captions.join(", ");
}
