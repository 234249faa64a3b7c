// Downloads a model's files from the Hugging Face hub, and keeps them in the browser's cache.

/** @import { DownloadProgress } from "./ingot.d.ts" */

const hubName = /^(\w[\w.-]*\/)?\w[\w.-]*$/;
const millisecondsPerReport = 100;

/**
 * The cached copy serves while the hub gives the same ETag, or cannot be reached.
 * @param {{name: string, endpoint: string}} model
 * @param {string} file
 * @param {AbortSignal} signal
 * @param {(progress: DownloadProgress) => void} report
 * @returns {Promise<Blob | undefined>} Nothing if the model has no such file.
 */
export async function download({ name, endpoint }, file, signal, report) {
  if (!hubName.test(name)) throw new Error(`"${name}" is not a name on the hub, like owner/model`);
  const path = file.split("/").map(encodeURIComponent).join("/");
  const url = `${endpoint.replace(/\/+$/, "")}/${name}/resolve/main/${path}`;
  // Private windows and full disks refuse the cache, which only costs another download.
  const cache = await caches.open("ingot-hub").catch(() => undefined);
  const cached = await cache?.match(url);
  const remember = (/** @type {Response} */ answer) => cache?.put(url, answer).catch(() => {});

  const response = await fetch(url, { signal, cache: "no-store" }).catch(() => undefined);
  signal.throwIfAborted();
  if (!response) {
    if (!cached) throw new Error(`cannot reach ${endpoint} for ${file} of ${name}`);
    return cached.ok ? cached.blob() : undefined;
  }
  if (response.status === 404) {
    await remember(new Response(null, { status: 404 }));
    return undefined;
  }
  if (response.status === 401 || response.status === 403) {
    throw new Error(`the hub has no public model ${name}`);
  }
  if (!response.ok) throw new Error(`the hub answered ${response.status} for ${file} of ${name}`);

  const etag = response.headers.get("ETag");
  if (etag && cached?.headers.get("ETag") === etag) {
    await response.body?.cancel();
    return cached.blob();
  }
  const blob = await readBody(response, file, report);
  await remember(new Response(blob, { headers: etag ? { ETag: etag } : {} }));
  return blob;
}

/**
 * @param {Response} response
 * @param {string} file
 * @param {(progress: DownloadProgress) => void} report
 */
async function readBody(response, file, report) {
  const announcedBytes = Number(response.headers.get("Content-Length"));
  let doneBytes = 0;
  let reportedAt = -Infinity;
  const counter = new TransformStream({
    transform(piece, output) {
      output.enqueue(piece);
      doneBytes += piece.byteLength;
      if (performance.now() - reportedAt < millisecondsPerReport) return;
      reportedAt = performance.now();
      // A compressed file is announced by its compressed size.
      report({ file, doneBytes, totalBytes: announcedBytes >= doneBytes ? announcedBytes : 0 });
    },
    flush: () => report({ file, doneBytes, totalBytes: doneBytes }),
  });
  return new Response(response.body?.pipeThrough(counter)).blob().catch((cause) => {
    throw new Error(`the download of ${file} stopped after ${doneBytes} bytes`, { cause });
  });
}
