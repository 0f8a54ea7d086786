// The query attachment: a file or a library model that is combined with the drawing and the text.

import { createThumbnail } from "./cards.js";
import { bindFilePicker, createButton, createElement, getElement, setChildren } from "./dom.js";
import { getFileName } from "./format.js";
import { uploadFiles } from "./uploads.js";

const SAMPLE_SIZE = 96; // Side, in pixels, of the downsampled image that isLineDrawing examines.
const BACKGROUND_TOLERANCE = 40; // Largest difference from the median, out of 255, of a background pixel.
const MIN_BACKGROUND_FRACTION = 0.88;

let attachmentFields = {};
let changeListener = () => {};
let currentPreviewUrl = "";

/** Return the attachment as search form fields: at most one of `sketch`, `photo`, `mesh` and `like`. */
export function getAttachmentFields() {
  return attachmentFields;
}

export function setAttachmentListener(listener) {
  changeListener = listener;
}

export function clearAttachment() {
  setAttachment({});
}

export function attachModel({ id, path }) {
  setAttachment({ like: id }, { preview: createThumbnail(id), caption: `Like ${getFileName(path)}` });
}

async function attachFile(file) {
  if (/\.(svg|ndjson|json)$/i.test(file.name)) {
    setAttachment({ sketch: file }, { caption: file.name });
  } else if (file.type.startsWith("image/")) {
    await attachImage(file);
  } else {
    const uploadButton = createButton("Add to library", () => uploadFiles([file]), { className: "requires-write" });
    setAttachment({ mesh: file }, { caption: file.name, control: uploadButton });
  }
}

/** Guess whether `file` is a sketch or a photo, and let the user override the guess. */
async function attachImage(file) {
  const options = [new Option("Sketch", "sketch"), new Option("Photo", "photo")];
  const fieldSelect = createElement("select", { ariaLabel: "Read the image as" }, options);
  fieldSelect.value = (await isLineDrawing(file)) ? "sketch" : "photo";
  fieldSelect.addEventListener("change", () => {
    attachmentFields = { [fieldSelect.value]: file };
    changeListener();
  });
  const preview = createElement("img", { src: URL.createObjectURL(file), alt: "" });
  setAttachment({ [fieldSelect.value]: file }, { preview, caption: file.name, control: fieldSelect });
}

/** An image is a line drawing if nearly all of its pixels are background, measured in the green channel. */
async function isLineDrawing(file) {
  const context = new OffscreenCanvas(SAMPLE_SIZE, SAMPLE_SIZE).getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, SAMPLE_SIZE, SAMPLE_SIZE);
  context.imageSmoothingEnabled = false;
  // The gateway may read a format that the browser cannot decode. Such an image stays white, and counts as a drawing.
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (bitmap) context.drawImage(bitmap, 0, 0, SAMPLE_SIZE, SAMPLE_SIZE);

  const rgba = context.getImageData(0, 0, SAMPLE_SIZE, SAMPLE_SIZE).data;
  const greenValues = rgba.filter((_, index) => index % 4 === 1).sort();
  const median = greenValues[greenValues.length / 2];
  const backgroundCount = greenValues.filter((value) => Math.abs(value - median) < BACKGROUND_TOLERANCE).length;
  return backgroundCount > MIN_BACKGROUND_FRACTION * greenValues.length;
}

function setAttachment(fields, { preview, caption, control } = {}) {
  URL.revokeObjectURL(currentPreviewUrl);
  attachmentFields = fields;
  currentPreviewUrl = preview?.src ?? "";

  const container = getElement("attachment");
  setChildren(
    container,
    preview,
    createElement("span", { title: caption }, caption),
    control,
    createButton("✕", clearAttachment, { ariaLabel: "Stop searching by this" }),
  );
  container.hidden = !caption;
  location.hash = "search";
  changeListener();
}

bindFilePicker(getElement("attach-button"), getElement("attach-input"), ([file]) => attachFile(file));

addEventListener("paste", ({ clipboardData }) => {
  if (clipboardData.files.length) attachFile(clipboardData.files[0]);
});
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("drag-over");
});
addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) document.body.classList.remove("drag-over");
});
addEventListener("drop", (event) => {
  document.body.classList.remove("drag-over");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  attachFile(event.dataTransfer.files[0]);
});
