// The tab that trains a new model on a text file.

import { LossChart } from "./chart.js";
import { compact, find, make, numberIn, onSubmit, setFigures, setShown, setText } from "./dom.js";

/** @import { TrainOptions, TrainProgress } from "../module/ingot.js" */
/** @import { Workbench } from "./workbench.js" */

/** @type {Record<string, TrainOptions>} */
const sizes = {
  // Small enough for a GPU that the browser emulates.
  toy: {
    layers: 1,
    heads: 2,
    width: 48,
    batch: 2,
    learningRate: 3e-3,
    evaluationTokens: 512,
    sampleTokens: 64,
  },
  small: { preset: "char-tiny", learningRate: 3e-3 },
  large: { preset: "char-10m" },
};

// Each of these pauses the run for an evaluation and a sample.
const samplesPerRun = 8;
const sampleTokens = 160;

/** @param {Workbench} workbench */
export function setUpTraining(workbench) {
  /** @type {File | undefined} */
  let chosen;
  onFileChosen((file) => {
    chosen = file;
    setText("text-name", file.name);
    setText("text-hint", `${compact(file.size)} bytes. Drop or choose another to replace it.`);
  });
  if (workbench.ingot.device.isSoftware) {
    find("size", HTMLSelectElement).value = "toy";
    find("steps", HTMLInputElement).value = "400";
  }

  const chart = new LossChart(find("loss-chart", SVGSVGElement));
  onSubmit("train-form", () => {
    const file = chosen;
    if (!file) return workbench.showFailure("Choose a text file to train on.");
    workbench.run("Preparing to train", (signal) => train(workbench, file, chart, signal));
  });
}

/**
 * A file may be dropped anywhere, as the browser would otherwise leave the page to show it.
 * @param {(file: File) => void} choose
 */
function onFileChosen(choose) {
  const input = find("text-file", HTMLInputElement);
  input.onchange = () => input.files?.[0] && choose(input.files[0]);

  const zone = find("drop-zone", HTMLElement);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.add("inviting");
  });
  addEventListener("dragleave", () => zone.classList.remove("inviting"));
  addEventListener("drop", (event) => {
    const file = event.dataTransfer?.files[0];
    if (!file) return;
    event.preventDefault();
    zone.classList.remove("inviting");
    location.hash = "train";
    choose(file);
  });
}

/**
 * As the program reads one: UTF-8, or UTF-16 with a byte order mark, and CRLF as LF.
 * @param {File} file
 */
async function readText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const mark = (bytes[0] << 8) | bytes[1];
  const encoding = mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replaceAll("\r\n", "\n");
  } catch (cause) {
    throw new Error(`${file.name} is not text in ${encoding.toUpperCase()}.`, { cause });
  }
}

/** @param {Workbench} workbench @param {File} file @param {LossChart} chart @param {AbortSignal} signal */
async function train(workbench, file, chart, signal) {
  const steps = numberIn("steps");
  const samples = find("samples", HTMLOListElement);
  setShown("run", false);
  samples.replaceChildren();
  chart.clear();

  let heldOutLoss = "–";
  const onProgress = (/** @type {TrainProgress} */ progress) => {
    const { step, loss, tokensPerSecond, validationLoss, sample } = progress;
    heldOutLoss = validationLoss?.toFixed(3) ?? heldOutLoss;
    workbench.report(
      `Training: step ${step} of ${steps}. Cancelling keeps the model.`,
      step / steps,
    );
    setShown("run", true);
    setFigures("run-facts", {
      Step: step,
      Loss: loss.toFixed(3),
      "Held out": heldOutLoss,
      "Tokens/s": compact(tokensPerSecond),
    });
    chart.add(progress);
    if (sample !== undefined)
      samples.prepend(make("li", make("b", `Step ${step}`), make("p", sample)));
  };

  const model = await workbench.ingot.train(await readText(file), {
    sampleTokens,
    ...sizes[find("size", HTMLSelectElement).value],
    name: file.name,
    steps,
    warmup: Math.min(100, Math.ceil(steps / 10)),
    evaluateEvery: Math.max(20, Math.ceil(steps / samplesPerRun)),
    onProgress,
    signal,
  });
  await workbench.adopt(model, `${file.name.replace(/\.\w+$/, "")} model`);
}
