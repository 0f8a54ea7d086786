// DOM helpers. Strings become only text nodes and properties, so a file name is never parsed as markup.
//
// The page registers every handler with addEventListener. An `on<event>` property cancels the event whenever its
// handler returns false, as `(event) => condition && action()` does.

const TOAST_TIMEOUT_MS = 6000;
const UNDO_TOAST_TIMEOUT_MS = 10000;

let toastTimer;

export function getElement(id) {
  return document.getElementById(id);
}

/** Replace the children of `element`. Arrays are flattened one level, and falsy children are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
}

export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function createButton(content, onClick, properties = {}) {
  const button = createElement("button", { type: "button", ...properties }, content);
  button.addEventListener("click", onClick);
  return button;
}

export function createMutedParagraph(...children) {
  return createElement("p", { className: "muted" }, ...children);
}

/** Render the first `pageSize` items into `container`. Returns it, and a button that appends the next page. */
export function paginateItems(container, items, renderItem, pageSize = 50) {
  let renderedCount = 0;
  const moreButton = createButton("Show more", appendPage, { className: "show-more" });

  function appendPage() {
    const pageItems = items.slice(renderedCount, renderedCount + pageSize);
    container.append(...pageItems.map((item) => renderItem(item)));
    renderedCount += pageSize;
    moreButton.hidden = renderedCount >= items.length;
  }

  appendPage();
  return [container, moreButton];
}

/** Make a click on `button` open the hidden file `input`, and pass a non-empty selection to `onSelect` as an array. */
export function bindFilePicker(button, input, onSelect) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) onSelect([...input.files]);
    input.value = ""; // Otherwise, selecting the same file again fires no change event.
  });
}

/** Show `message` for a few seconds, with an Undo button if `onUndo` is provided. */
export function showToast(message, onUndo) {
  const toast = getElement("toast");
  const hideToast = () => toast.hidePopover();
  const undoAction = () => {
    hideToast();
    onUndo();
  };
  setChildren(toast, message, onUndo && createButton("Undo", undoAction));
  // Reopening the popover moves it above any dialog that entered the top layer after it.
  hideToast();
  toast.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hideToast, onUndo ? UNDO_TOAST_TIMEOUT_MS : TOAST_TIMEOUT_MS);
}

/** Make every view reload its data. */
export function notifyLibraryChanged() {
  dispatchEvent(new Event("library-changed"));
}
