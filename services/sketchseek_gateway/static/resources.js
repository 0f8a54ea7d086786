// Images and downloads. The request of an <img> or a link cannot carry the token, so the page fetches their content.

import { sendRequest } from "./api.js";
import { createElement } from "./dom.js";

// An image is fetched once it is this close to the viewport.
const PRELOAD_MARGIN = "600px";
// Revoking an object URL at once can cancel its download.
const DOWNLOAD_TIMEOUT_MS = 60000;

const imageUrls = new WeakMap();
const imageObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) loadImage(target);
    }
  },
  { rootMargin: PRELOAD_MARGIN },
);

/** Return an <img> that lazily loads `url` from the gateway. */
export function createImage(url) {
  const image = createElement("img", { alt: "", draggable: false });
  imageUrls.set(image, url);
  imageObserver.observe(image);
  return image;
}

async function loadImage(image) {
  imageObserver.unobserve(image);
  try {
    const response = await sendRequest(imageUrls.get(image));
    image.src = URL.createObjectURL(await response.blob());
    await image.decode();
  } catch {
    // The model may not be rendered yet. A marked card differs from a new one, so the next refresh replaces it.
    image.dataset.failed = true;
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

/** Save the response of `url` under the file name that it specifies. */
export async function downloadFile(url) {
  const response = await sendRequest(url);
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: parseFileName(response.headers.get("Content-Disposition")) }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_TIMEOUT_MS);
}

/** A name that is not ASCII is in `filename*` (RFC 8187). */
function parseFileName(disposition) {
  const encodedName = disposition.match(/filename\*=UTF-8''([^;]+)$/)?.[1];
  if (encodedName) return decodeURIComponent(encodedName);
  return disposition.match(/filename="?(.*?)"?$/)[1].replace(/\\(.)/g, "$1");
}
