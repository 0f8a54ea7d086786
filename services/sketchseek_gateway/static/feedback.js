// Relevance feedback: marking a result as right stores the query sketch as an example with the model's label.

import { deleteResource, getJson, patchJson, postForm } from "./api.js";
import { createButton, showToast } from "./dom.js";
import { getFileName, getLemma } from "./format.js";

/** `getSketch` is called on click, because a card can outlive the query that created it. */
export function createFeedbackButton(model, getSketch, onChange) {
  return createButton("✓", () => markRelevant(model, getSketch(), onChange), {
    className: "feedback-button requires-write",
    ariaLabel: `Mark ${getFileName(model.path)} as right`,
    title: "This is right: learn from my sketch",
  });
}

async function markRelevant(model, sketch, onChange) {
  const [{ label: storedLabel }, existingExamples] = await Promise.all([
    getJson(`models/${model.id}`),
    getJson("examples"),
  ]);
  const { ids: exampleIds, skipped } = await postForm("examples", { sketch });
  const [exampleId] = exampleIds;
  if (!exampleId) {
    showToast(skipped[0].reason);
    return;
  }

  // An example has one label. If the sketch is already an example, an unlabeled model takes that example's label.
  const previousExample = existingExamples.find((example) => example.id === exampleId);
  const previousLabel = previousExample?.label;
  const label = storedLabel || model.label || previousLabel || (await suggestLabel(model));
  if (previousLabel && previousLabel !== label) {
    const isConfirmed = confirm(`This sketch is an example of “${previousLabel}”. Make it one of “${label}”?`);
    if (!isConfirmed) return;
  }
  await postForm("examples", { sketch, label });
  if (!storedLabel) await patchJson("labels", { [model.id]: label });
  onChange();

  const undoFeedback = async () => {
    await deleteResource(`examples/${exampleId}`);
    if (previousExample) await postForm("examples", { sketch, label: previousLabel });
    if (!storedLabel) await patchJson("labels", { [model.id]: "" });
    onChange();
  };
  showToast(`Your sketch is now an example of “${label}”.`, undoFeedback);
}

/** Return the lemma of the model's synset or, if WordNet is unavailable, its file name without the extension. */
async function suggestLabel({ id, path }) {
  try {
    const { synset } = await getJson(`models/${id}/synset`);
    return getLemma(synset);
  } catch {
    return getFileName(path).replace(/\.\w+$/, "");
  }
}
