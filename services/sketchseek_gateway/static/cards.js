// Model cards, and arrow-key navigation within any grid.

import { getModelUrl } from "./api.js";
import { createButton, createElement } from "./dom.js";
import { getFileName } from "./format.js";
import { createImage } from "./resources.js";

export function createThumbnail(modelId) {
  return createImage(getModelUrl(modelId, "thumbnail"));
}

/** Return a grid item that opens the panel of `model` when clicked. */
export function createCard(model, caption = model.label, className = "") {
  const content = [
    createThumbnail(model.id),
    createElement("span", {}, getFileName(model.path)),
    createElement("small", {}, caption),
  ];
  const openModel = () => dispatchEvent(new CustomEvent("open-model", { detail: model }));
  const button = createButton(content, openModel, { className: `card ${className}`, title: model.path });
  return createElement("li", {}, button);
}

addEventListener("keydown", (event) => {
  const item = event.target.closest?.(".grid > li");
  if (!item || event.altKey) return;
  const items = [...item.parentElement.children];
  const columnCount = getComputedStyle(item.parentElement).gridTemplateColumns.split(" ").length;
  const offset = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount }[event.key];
  if (!offset) return;
  event.preventDefault();
  items[items.indexOf(item) + offset]?.querySelector("button").focus();
});
