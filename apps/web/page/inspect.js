// The tab that colours a text by surprise, and shows attention.

import { AttentionView } from "./attention.js";
import { find, make, onSubmit, setShown, setText } from "./dom.js";

/** @import { Model, Surprise } from "../module/ingot.js" */

// A token this surprising, or more, gets the full colour.
const strongestBits = 14;
// The maps grow with the square of this, and more would not be legible.
const attentionTokens = 128;

/** @param {import("./workbench.js").Workbench} workbench */
export function setUpInspecting(workbench) {
  const layers = find("layer", HTMLSelectElement);
  const view = new AttentionView(find("heads", HTMLElement), find("attention", HTMLElement));
  let text = "";

  const showAttention = async (/** @type {Model} */ model, /** @type {AbortSignal} */ signal) => {
    const options = { layer: layers.selectedIndex, maxTokens: attentionTokens, signal };
    view.show(await model.attention(text, options));
  };
  layers.onchange = () => workbench.runOnModel("Reading", showAttention);
  onSubmit("inspect-form", () =>
    workbench.runOnModel("Reading", async (model, signal) => {
      setShown("findings", false);
      text = find("inspected", HTMLTextAreaElement).value;
      showSurprise(await model.surprise(text, { signal }));
      await showAttention(model, signal);
      setShown("findings", true);
    }),
  );
  workbench.addEventListener("model", () => {
    setShown("findings", false);
    const length = workbench.current?.model.info.layers ?? 0;
    layers.replaceChildren(...Array.from({ length }, (_, layer) => new Option(`Layer ${layer}`)));
  });
}

/** @param {Surprise} surprise */
function showSurprise({ tokens, nats }) {
  const bits = nats.map((value) => value / Math.LN2);
  const coloured = new DocumentFragment();
  for (const [index, token] of tokens.entries()) {
    const span = coloured.appendChild(make("span", token));
    if (index === 0) continue;
    span.title = `${bits[index].toFixed(1)} bits`;
    span.style.setProperty("--strength", String(Math.min(1, bits[index] / strongestBits)));
  }
  find("surprise", HTMLElement).replaceChildren(coloured);

  const mean = bits.subarray(1).reduce((sum, value) => sum + value, 0) / (tokens.length - 1);
  const summary = `${tokens.length} tokens, ${mean.toFixed(2)} bits each on average`;
  setText("surprise-summary", tokens.length > 1 ? summary : "Nothing predicts the first token.");
}
