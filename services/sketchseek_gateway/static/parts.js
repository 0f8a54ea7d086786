// Part segmentation of the drawing: a colored overlay, and each part's contribution to the best WordNet synset.

import { postForm } from "./api.js";
import { createElement, createMutedParagraph, getElement, setChildren } from "./dom.js";
import { getLemma } from "./format.js";

// Six colors of the Okabe-Ito palette, which are distinct under the common color vision deficiencies, and three more.
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#9b59b6", "#8c6d31", "#777777"];
const MAX_COMPONENTS_PER_PART = 6;
const MAX_PART_NAMES = 64;

/** Segment `drawing` and show its parts, or hide them if the Parts button is off. */
export async function updateParts(drawing, isStale) {
  const sketch = drawing.toFile();
  const requestedStrokes = drawing.strokes;
  const isEnabled = getElement("parts-button").ariaPressed === "true";
  const segmentation = isEnabled && sketch ? await postForm("parts", { sketch }) : { parts: [] };
  const { kind: className, parts, ink: pixelsByPart } = segmentation;
  const { bestMatch, error } = await findBestMatch(parts);
  if (isStale() || requestedStrokes !== drawing.strokes) return;

  const getPartColor = (name) => PALETTE[Object.keys(pixelsByPart).indexOf(name) % PALETTE.length];
  const createLayer = ({ name }) => ({ color: getPartColor(name), pixels: pixelsByPart[name] });
  drawing.partLayers = className ? parts.map(createLayer) : null;
  drawing.render();

  const container = getElement("parts");
  container.hidden = !isEnabled;
  if (!className) {
    const message = sketch
      ? "This is none of the classes that the part model knows."
      : "Draw something to see its parts.";
    setChildren(container, createMutedParagraph(message));
    return;
  }
  const rows = parts.map((part) => renderPartRow(part, getPartColor(part.name), bestMatch));
  setChildren(
    container,
    renderSummary(className, bestMatch),
    createElement("table", {}, bestMatch && renderHeaderRow(), rows),
    error && createElement("small", {}, error.message),
  );
}

/** Search by part names. Sending the sketch instead would cost a second encoder pass. */
async function findBestMatch(parts) {
  const partNames = parts
    .flatMap(({ name, components }) => Array(Math.min(components, MAX_COMPONENTS_PER_PART)).fill(name))
    .slice(0, MAX_PART_NAMES);
  if (!partNames.length) return {};
  try {
    const { results } = await postForm("search", { parts: partNames.join(), method: "semantic", top: 1 });
    return { bestMatch: results[0] };
  } catch (error) {
    return { error };
  }
}

function renderSummary(className, bestMatch) {
  const synsetText = bestMatch && [". Its parts point to ", createElement("b", {}, getLemma(bestMatch.synset))];
  return createElement("p", {}, "Seen as ", createElement("b", {}, className), synsetText, ".");
}

function renderHeaderRow() {
  const cells = ["Part", "Sense", "Adds"].map((heading) => createElement("th", {}, heading));
  return createElement("tr", {}, cells);
}

function renderPartRow({ name, components: componentCount }, color, bestMatch) {
  const { sense, added } = bestMatch?.because.find(({ part }) => part === name) ?? {};
  const swatch = createElement("span", { className: "swatch" });
  swatch.style.background = color;
  return createElement(
    "tr",
    {},
    createElement("td", {}, swatch, name, componentCount > 1 && ` ×${componentCount}`),
    createElement("td", {}, sense),
    createElement("td", {}, bestMatch && `+${added.toFixed(2)}`),
  );
}
