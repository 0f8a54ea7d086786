// The Library view: counts, watched directories, skipped files and example sketches.

import { deleteResource, getExampleImageUrl, getJson } from "./api.js";
import { createButton, createElement, createMutedParagraph, notifyLibraryChanged, paginateItems } from "./dom.js";
import { formatCount } from "./format.js";
import { createImage } from "./resources.js";
import { rejectedFiles } from "./uploads.js";

export async function renderLibraryView() {
  const [status, examples] = await Promise.all([getJson("status"), getJson("examples")]);
  return [
    ...renderCounts(status),
    ...renderDirectories(status.folders),
    ...renderSkippedFiles([...rejectedFiles, ...status.skipped]),
    ...renderExamples(examples),
  ];
}

function renderCounts(status) {
  const counts = { "waiting to be indexed": status.pending, labelled: status.labelled, hidden: status.hidden };
  const summary = Object.entries(counts)
    .filter(([, count]) => count)
    .map(([caption, count]) => `${count.toLocaleString()} ${caption}`)
    .join(" · ");
  return [createElement("h2", {}, formatCount(status.models, "model")), createMutedParagraph(summary)];
}

function renderDirectories(directories) {
  return [
    createElement("h3", {}, "Watched folders"),
    ...directories.map((directory) => createElement("div", {}, createElement("code", {}, directory))),
    !directories.length && createMutedParagraph("None. Start with: sketchseek serve DIRECTORY"),
  ];
}

function renderSkippedFiles(files) {
  const title = files.length ? formatCount(files.length, "skipped file") : "No file was skipped";
  return [createElement("h3", {}, title), ...paginateItems(createElement("table"), files, renderSkippedFile)];
}

function renderSkippedFile({ path, reason }) {
  const pathCell = createElement("td", {}, createElement("code", {}, path));
  return createElement("tr", {}, pathCell, createElement("td", {}, reason));
}

function renderExamples(examples) {
  const exampleCount = formatCount(examples.length, "example sketch", "example sketches");
  return [
    createElement("h3", {}, examples.length ? exampleCount : "No example sketches"),
    createMutedParagraph("Mark a result as right, and your sketch teaches the search how you draw that thing."),
    ...paginateItems(createElement("ul", { className: "grid examples" }), examples.toReversed(), renderExample),
  ];
}

function renderExample({ id, label }) {
  const removeExample = async () => {
    await deleteResource(`examples/${id}`);
    notifyLibraryChanged();
  };
  return createElement(
    "li",
    {},
    createImage(getExampleImageUrl(id)),
    createElement("div", {}, label || "No label"),
    createButton("Remove", removeExample, { className: "link requires-write" }),
  );
}
