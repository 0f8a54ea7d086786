// Client for the gateway's HTTP API. URLs are relative, so the page works behind a reverse proxy's path prefix.

const API_PREFIX = "api/v1";

let authorizationHeaders = {};

/** Send `token` with every later request. */
export function setToken(token) {
  authorizationHeaders = token ? { Authorization: `Bearer ${token}` } : {};
}

/** An RFC 9457 problem response, or a network failure, whose `status` is undefined. */
export class ApiError extends Error {
  constructor({ detail, status, type }) {
    super(detail);
    this.status = status;
    this.type = type;
  }
}

/** Like `fetch`, but sends the token, and throws `ApiError` unless the status is 2xx. */
export async function sendRequest(url, options = {}) {
  const headers = { ...authorizationHeaders, ...options.headers };
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new ApiError({ detail: "sketchseek cannot be reached. Is it still running?" });
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: response.statusText, status: response.status }));
  throw new ApiError(problem);
}

function getNonEmptyEntries(fields) {
  return Object.entries(fields).filter(([, value]) => value !== "" && value != null);
}

async function requestJson(path, options) {
  const response = await sendRequest(`${API_PREFIX}/${path}`, options);
  return response.status === 204 ? null : response.json();
}

export function getJson(path, queryParameters = {}) {
  return requestJson(`${path}?${new URLSearchParams(getNonEmptyEntries(queryParameters))}`);
}

export function postForm(path, fields) {
  const body = new FormData();
  for (const [name, value] of getNonEmptyEntries(fields)) body.append(name, value);
  return requestJson(path, { method: "POST", body });
}

export function patchJson(path, value) {
  const headers = { "Content-Type": "application/json" };
  return requestJson(path, { method: "PATCH", headers, body: JSON.stringify(value) });
}

export function deleteResource(path) {
  return requestJson(path, { method: "DELETE" });
}

/** `resource` is "thumbnail", "geometry" or "file". */
export function getModelUrl(modelId, resource) {
  return `${API_PREFIX}/models/${modelId}/${resource}`;
}

export function getExampleImageUrl(exampleId) {
  return `${API_PREFIX}/examples/${exampleId}/image`;
}
