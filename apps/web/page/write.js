// The tab that continues a prompt.

import { compact, find, make, numberIn, onSubmit, setText } from "./dom.js";

/** @import { Model } from "../module/ingot.js" */

/** @param {import("./workbench.js").Workbench} workbench */
export function setUpWriting(workbench) {
  onSubmit("write-form", () => workbench.runOnModel("Writing", write));
}

/** @param {Model} model @param {AbortSignal} signal */
async function write(model, signal) {
  const prompt = find("prompt", HTMLTextAreaElement).value;
  const output = find("output", HTMLElement);
  const completion = new Text();
  output.replaceChildren(make("b", prompt), completion);
  setText("write-summary", "");

  const startedAt = performance.now();
  const stream = model.generate(prompt, {
    maxTokens: numberIn("max-tokens"),
    temperature: numberIn("temperature"),
    topK: numberIn("top-k"),
    seed: crypto.getRandomValues(new Uint32Array(1))[0],
    signal,
  });
  let next = await stream.next();
  for (; !next.done; next = await stream.next()) {
    completion.appendData(next.value);
    output.scrollTop = output.scrollHeight;
  }
  const count = next.value.ids.length;
  const seconds = (performance.now() - startedAt) / 1000;
  setText("write-summary", `${count} tokens, at ${compact(count / seconds)} a second`);
}
