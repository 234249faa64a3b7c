// Runs the C++ library off the page's thread, one call at a time.

import { download } from "./hub.js";
import createRuntime from "./runtime.js";

/** @import { Call, Reply, Request } from "./protocol.d.ts" */
/** @import { Runtime } from "./runtime.js" */

/** @type {Map<number, AbortController>} */
const unfinished = new Map();
const started = start();
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

addEventListener("message", (/** @type {MessageEvent<Request>} */ { data: request }) => {
  if ("cancel" in request) return unfinished.get(request.id)?.abort();
  const controller = new AbortController();
  unfinished.set(request.id, controller);
  queue = queue
    .then(() => perform(request, controller.signal))
    // The library's own errors come as replies. Anything else has left it in an unknown state.
    .catch(reportError)
    .finally(() => unfinished.delete(request.id));
});

async function start() {
  const runtime = await createRuntime();
  // Files pass through this folder in memory, so errors call them by their bare names.
  runtime.FS.mkdir("/files");
  runtime.FS.chdir("/files");
  return { runtime, session: new runtime.Session() };
}

/** @param {Call} call @param {AbortSignal} signal */
async function perform(call, signal) {
  const { id, method, options } = call;
  if (signal.aborted) return reply({ id, error: `${method} was cancelled` });
  const { runtime, session } = await started;
  const outcome = await runtime.perform(session, {
    method,
    options,
    signal,
    emit: (event) => reply({ id, event }),
    stage: (name) => stage(runtime, name, call, signal),
  });

  const names = listFiles(runtime);
  if (method === "save" && "result" in outcome) {
    outcome.result = names.map((name) => new File([runtime.FS.readFile(name)], name));
  }
  for (const name of names) runtime.FS.unlink(name);
  reply({ id, ...outcome });
}

/** @param {Runtime} runtime @param {string} name @param {Call} call @param {AbortSignal} signal */
async function stage(runtime, name, { id, source }, signal) {
  if (listFiles(runtime).includes(stagedName(name))) return true;
  if (!source) return false;
  const file =
    "files" in source
      ? findFile(source.files, name)
      : await download(source, name, signal, (progress) => reply({ id, download: progress }));
  if (!file) return false;
  if (file.size >= 2 ** 31) throw new Error(`${name} is over 2 GiB, more than a tab can read`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  runtime.FS.writeFile(stagedName(name), bytes, { canOwn: true });
  return true;
}

/** The folder in memory is flat. @param {string} name */
function stagedName(name) {
  return name.replaceAll("/", " ");
}

/**
 * A chosen folder comes with its subfolders, whose files have the names of the model's own.
 * @param {File[]} files
 * @param {string} name
 */
function findFile(files, name) {
  return files.find(
    (file) => (file.webkitRelativePath.replace(/^.*?\//, "") || file.name) === name,
  );
}

/** @param {Runtime} runtime */
function listFiles(runtime) {
  return runtime.FS.readdir(".").filter((name) => name !== "." && name !== "..");
}

/** @param {Reply} message */
function reply(message) {
  postMessage(message);
}
