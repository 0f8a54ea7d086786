// The model panel: a modal dialog with a model's 3D view, details and editable annotations.

import { deleteResource, getJson, getModelUrl, patchJson, sendRequest } from "./api.js";
import { attachModel } from "./attachment.js";
import { createThumbnail } from "./cards.js";
import { createButton, createElement, getElement, notifyLibraryChanged, setChildren, showToast } from "./dom.js";
import { getFileName, getLemma } from "./format.js";
import { downloadFile } from "./resources.js";
import { clearQuery } from "./search.js";
import { startViewer } from "./viewer.js";

const MAX_INPUT_LENGTH = 1000;
const SYNSET_SOURCE_CAPTIONS = {
  corrected: "As you corrected it",
  label: "From its label",
  name: "From its name and shape",
  shape: "From its shape",
};

const panel = getElement("panel");
let disposeViewer = () => {};
/** Incremented whenever the panel opens or closes, so that a late response for another model is discarded. */
let latestRequestId = 0;

/** Only a result of the semantic method has `synset` and `because`, its score contributions by part. */
async function openPanel({ id, synset, because: contributions }) {
  const requestId = ++latestRequestId;
  const model = await getJson(`models/${id}`);
  if (requestId !== latestRequestId) return;

  const viewportCaption = createElement("small", {}, "Loading the 3D view…");
  const viewport = createElement("div", { className: "viewport" }, createThumbnail(id), viewportCaption);
  const sections = [renderTitle(model), renderProperties(model, synset, contributions), renderActions(model)];
  disposeViewer();
  setChildren(panel, viewport, createElement("div", { className: "model-details" }, sections));
  if (!panel.open) panel.showModal();

  try {
    const response = await sendRequest(getModelUrl(id, "geometry"));
    const geometry = await response.arrayBuffer();
    if (requestId !== latestRequestId) return;
    const ariaLabel = "3D view. The arrow keys turn it, and plus and minus zoom.";
    const canvas = createElement("canvas", { tabIndex: 0, ariaLabel });
    disposeViewer = startViewer(canvas, geometry);
    viewportCaption.textContent = "Drag to turn, and scroll to zoom";
    setChildren(viewport, canvas, viewportCaption);
  } catch (error) {
    viewportCaption.textContent = `No 3D view: ${error.message}`;
  }
}

function renderTitle(model) {
  return createElement(
    "div",
    { className: "row" },
    createElement("h2", { id: "panel-title" }, getFileName(model.path)),
    createButton("✕", () => panel.close(), { className: "align-end", ariaLabel: "Close", autofocus: true }),
  );
}

function renderProperties(model, synset, contributions) {
  const saveLabel = (label) => patchJson("labels", { [model.id]: label });
  const rows = [
    ["Path", renderPath(model.path)],
    model.extents && ["Size", renderExtents(model.extents)],
    model.triangles && ["Triangles", model.triangles.toLocaleString()],
    ["Label", createAutosaveInput("Label", model.label, saveLabel)],
    ["Kind", renderSynsetField(model.id)],
    contributions && [`Why ${getLemma(synset)}`, contributions.map(renderContribution)],
    model.copies && ["Copies", model.copies.map(renderCopyLink)],
  ];
  const renderRow = ([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)];
  return createElement("dl", {}, rows.filter(Boolean).flatMap(renderRow));
}

function renderPath(path) {
  const pathElement = createElement("code", {}, path);
  return [pathElement, createButton("Copy path", () => copyText(pathElement), { className: "link" })];
}

function renderExtents(extents) {
  const lengths = extents.map((length) => length.toLocaleString(undefined, { maximumSignificantDigits: 4 }));
  return [lengths.join(" × "), createElement("small", {}, "in the file's own units")];
}

function renderContribution({ part, sense, added }) {
  return createElement("div", {}, `${sense || part} +${added.toFixed(2)}`);
}

function renderCopyLink(copy) {
  return createButton(copy.path, () => openPanel(copy), { className: "link" });
}

function renderActions(model) {
  const isUpload = model.path.startsWith("upload:");
  const searchForSimilar = () => {
    panel.close();
    clearQuery();
    attachModel(model);
  };
  const removeModel = async () => {
    const message = isUpload
      ? "Delete this uploaded model for good?"
      : "Hide this model? Its file stays, and `sketchseek index PATH` shows it again.";
    if (!confirm(message)) return;
    await deleteResource(`models/${model.id}`);
    panel.close();
    notifyLibraryChanged();
  };
  return createElement(
    "div",
    { className: "row" },
    createButton("More like this", searchForSimilar, { className: "primary" }),
    createButton("Download", () => downloadFile(getModelUrl(model.id, "file"))),
    createButton(isUpload ? "Delete" : "Hide", removeModel, { className: "align-end requires-write" }),
  );
}

/** Return a text input that passes its value to `saveValue` on blur or Enter. */
function createAutosaveInput(ariaLabel, value, saveValue) {
  const input = createElement("input", {
    value: value ?? "",
    ariaLabel,
    placeholder: "None",
    maxLength: MAX_INPUT_LENGTH,
    readOnly: document.body.matches(".read-only"),
  });
  input.addEventListener("change", async () => {
    await saveValue(input.value);
    showToast("Saved.");
    notifyLibraryChanged();
  });
  return input;
}

/** Return the input for a model's synset, and a caption with the synset's source and gloss, or the last error. */
function renderSynsetField(modelId) {
  const input = createAutosaveInput("Kind", "", saveSynset);
  const caption = createElement("small");

  async function loadSynset() {
    try {
      const { synset, gloss, source, confidence } = await getJson(`models/${modelId}/synset`);
      const confidenceText = confidence < 1 ? `, ${Math.round(100 * confidence)}% sure` : "";
      input.value = synset;
      caption.textContent = `${SYNSET_SOURCE_CAPTIONS[source]}${confidenceText}: ${gloss}`;
    } catch (error) {
      caption.textContent = error.message;
    }
  }

  async function saveSynset(synset) {
    try {
      await patchJson("synsets", { [modelId]: synset });
    } catch (error) {
      caption.textContent = error.message;
      throw error;
    }
    await loadSynset();
  }

  loadSynset();
  return [input, caption];
}

/** The Clipboard API exists only on HTTPS and localhost. Elsewhere, execCommand copies the selection. */
async function copyText(element) {
  getSelection().selectAllChildren(element);
  if (navigator.clipboard) await navigator.clipboard.writeText(element.textContent);
  else document.execCommand("copy");
  showToast("Copied.");
}

panel.addEventListener("close", () => {
  latestRequestId++;
  disposeViewer();
});
panel.addEventListener("pointerdown", (event) => {
  // The content covers the dialog, so the dialog itself is the target only on its backdrop.
  if (event.target === panel) panel.close();
});
addEventListener("open-model", ({ detail: model }) => openPanel(model));
