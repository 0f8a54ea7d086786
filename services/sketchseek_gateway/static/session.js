// Signing in. The token is kept in localStorage, which is private to the gateway's port. A browser would send a cookie
// to every port of the host, including those of other users' servers.

import { sendRequest, setToken } from "./api.js";
import { getElement } from "./dom.js";
import { setMaxRequestBytes } from "./uploads.js";

const TOKEN_FRAGMENT_PREFIX = "#token=";
// Gateways behind one reverse proxy differ in their path prefix.
const STORAGE_KEY = `sketchseek-token:${location.pathname}`;

const dialog = getElement("sign-in");
const tokenInput = dialog.querySelector("input");

/** Use the token in the URL, or else the stored one, and prompt for a token until the gateway accepts one. */
export async function signIn() {
  const urlToken = consumeUrlToken();
  if (urlToken && (await tryToken(urlToken))) return;
  if (await tryToken(readStoredToken())) return;
  let errorMessage = urlToken ? "The token in this link is not valid. A restart generates a new one." : "";
  while (!(await tryToken(await promptForToken(errorMessage)))) errorMessage = "That token is not this library's.";
}

/** Return the token in the URL's fragment, if any, and remove it from the address bar. */
function consumeUrlToken() {
  if (!location.hash.startsWith(TOKEN_FRAGMENT_PREFIX)) return "";
  const token = location.hash.slice(TOKEN_FRAGMENT_PREFIX.length);
  history.replaceState(null, "", location.pathname + location.search);
  return token;
}

/** Return whether the gateway accepts `token`, and if so, store it. */
async function tryToken(token) {
  if (/[^!-~]/.test(token)) return false; // A header cannot contain it.
  setToken(token);
  try {
    const response = await sendRequest("session", { method: "POST" });
    const { writable: isWritable, most_upload: maxRequestBytes } = await response.json();
    document.body.classList.toggle("read-only", !isWritable);
    setMaxRequestBytes(maxRequestBytes);
  } catch (error) {
    if (error.status === 401) return false;
    throw error;
  }
  storeToken(token);
  return true;
}

async function promptForToken(errorMessage) {
  getElement("sign-in-error").textContent = errorMessage;
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  const token = tokenInput.value.trim();
  tokenInput.value = "";
  return token;
}

// localStorage throws if the user has blocked site data. The token then lasts until the page is closed.

function readStoredToken() {
  try {
    return localStorage.getItem(STORAGE_KEY) ?? "";
  } catch {
    return "";
  }
}

function storeToken(token) {
  try {
    localStorage.setItem(STORAGE_KEY, token);
  } catch {}
}

function submitToken(token) {
  tokenInput.value = token;
  dialog.close();
}

// Pasting a sign-in URL into this tab changes only the fragment, and does not reload the page.
addEventListener("hashchange", () => {
  if (!location.hash.startsWith(TOKEN_FRAGMENT_PREFIX)) return;
  if (dialog.open) submitToken(consumeUrlToken());
  else signIn();
});
// Another tab has signed in.
addEventListener("storage", ({ key, newValue }) => {
  if (key === STORAGE_KEY && newValue && dialog.open) submitToken(newValue);
});
