// The side panel: loads a model, describes it, and saves it.

import { compact, find, make, onSubmit, setFigures, setShown, setText } from "./dom.js";
import { zip } from "./zip.js";

/** @import { DownloadProgress, Source } from "../module/ingot.js" */
/** @import { Workbench } from "./workbench.js" */

/** @param {Workbench} workbench */
export function setUpModels(workbench) {
  onSubmit("hub-form", () => {
    const name = find("hub-name", HTMLInputElement).value.trim();
    load(workbench, name, name, find("hub-endpoint", HTMLInputElement).value);
  });
  const folder = find("model-folder", HTMLInputElement);
  folder.onchange = () => {
    const files = [...(folder.files ?? [])];
    // Otherwise choosing the same folder again would be no change.
    folder.value = "";
    if (files.length > 0) load(workbench, files, files[0].webkitRelativePath.split("/")[0]);
  };
  find("download", HTMLButtonElement).onclick = () => save(workbench);
  workbench.addEventListener("model", () => describe(workbench));
}

/** @param {Workbench} workbench @param {Source} source @param {string} name @param {string} [endpoint] */
function load(workbench, source, name, endpoint) {
  const onDownload = (/** @type {DownloadProgress} */ { file, doneBytes, totalBytes }) => {
    if (doneBytes === totalBytes) return workbench.report(`Loading ${name}`);
    const megabytes = [doneBytes, totalBytes]
      .filter(Boolean)
      .map((size) => (size / 1e6).toFixed(1));
    const fraction = totalBytes > 0 ? doneBytes / totalBytes : undefined;
    workbench.report(`Downloading ${file}: ${megabytes.join(" of ")} MB`, fraction);
  };
  workbench.run(`Loading ${name}`, async (signal) => {
    const model = await workbench.ingot.load(source, { signal, endpoint, onDownload });
    await workbench.adopt(model, name);
  });
}

/** @param {Workbench} workbench */
function describe({ current }) {
  if (!current) return;
  const { info } = current.model;
  setText("model-name", current.name);
  setFigures("model-facts", {
    Parameters: compact(info.parameters),
    Layers: info.layers,
    Heads: info.heads,
    Width: info.width,
    Context: info.context,
    Vocabulary: compact(info.vocabulary),
  });
  setShown("model-hint", false);
  setShown("download", true);
}

/** @param {Workbench} workbench */
function save(workbench) {
  const folder = workbench.current?.name.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/^-|-$/g, "");
  workbench.runOnModel("Packing the model", async (model, signal) => {
    const archive = await zip(folder || "model", await model.save());
    signal.throwIfAborted();
    const link = make("a");
    link.download = archive.name;
    link.href = URL.createObjectURL(archive);
    link.click();
    URL.revokeObjectURL(link.href);
  });
}
