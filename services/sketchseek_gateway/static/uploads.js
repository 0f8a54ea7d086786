// Uploading models to the library.

import { getJson, postForm } from "./api.js";
import { bindFilePicker, getElement, notifyLibraryChanged, showToast } from "./dom.js";
import { formatCount } from "./format.js";
import { sleep } from "./tasks.js";

const MULTIPART_OVERHEAD_BYTES = 4096;
const JOB_POLL_INTERVAL_MS = 400;
const RETRY_DELAY_MS = 2000;

/** The {path, reason} of each file that was rejected before it was stored. The library has no record of these. */
export const rejectedFiles = [];
let maxFileBytes = Infinity;

export function setMaxRequestBytes(maxRequestBytes) {
  maxFileBytes = maxRequestBytes - MULTIPART_OVERHEAD_BYTES;
}

/** Upload each file in its own request, wait until all are indexed, and report the outcome. */
export async function uploadFiles(files) {
  const jobs = [];
  const failures = [];
  for (const [index, file] of files.entries()) {
    showToast(`Uploading ${index + 1} of ${files.length}…`);
    if (file.size > maxFileBytes) {
      const reason = `the file exceeds the upload limit of ${Math.floor(maxFileBytes / 2 ** 20)} MB`;
      failures.push({ name: file.name, reason });
    } else {
      jobs.push(await submitFile(file));
    }
  }

  showToast("Indexing…");
  let indexedCount = 0;
  for (const job of jobs) {
    const { files: outcomes } = await waitForJob(job);
    indexedCount += outcomes.filter(({ state }) => state === "indexed").length;
    failures.push(...outcomes.filter(({ state }) => state === "skipped"));
  }
  for (const { id, name, reason } of failures) {
    if (!id) rejectedFiles.push({ path: name, reason });
  }
  showToast(formatSummary(indexedCount, failures));
  notifyLibraryChanged();
}

/** Return the job that indexes `file`, retrying while the gateway responds with 429. */
async function submitFile(file) {
  while (true) {
    try {
      return await postForm("models", { file });
    } catch (error) {
      if (error.status !== 429) throw error;
      await sleep(RETRY_DELAY_MS);
    }
  }
}

async function waitForJob(job) {
  while (job.state === "open") {
    await sleep(JOB_POLL_INTERVAL_MS);
    job = await getJson(`jobs/${job.id}`);
  }
  return job;
}

function formatSummary(indexedCount, failures) {
  const sentences = [`Added ${formatCount(indexedCount, "model")}.`];
  if (failures.length > 0) sentences.push(`Skipped ${failures[0].name}: ${failures[0].reason}.`);
  if (failures.length > 1) sentences.push(`Library lists ${failures.length - 1} more.`);
  return sentences.join(" ");
}

bindFilePicker(getElement("upload-button"), getElement("upload-input"), uploadFiles);
