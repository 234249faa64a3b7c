import { find, setShown, setText } from "./dom.js";

/** @import { Ingot, Model } from "../module/ingot.js" */

/** What the panels share: the GPU, the current model, and the one task that may be running. */
export class Workbench extends EventTarget {
  /** @type {{model: Model, name: string} | undefined} */
  current;
  /** @type {AbortController | undefined} */
  #task;

  /** @param {Ingot} ingot */
  constructor(ingot) {
    super();
    this.ingot = ingot;
    find("cancel", HTMLButtonElement).onclick = () => this.#task?.abort();
    find("dismiss", HTMLButtonElement).onclick = () => setShown("failure", false);
    this.#enableControls();
  }

  /**
   * Replaces the current model, and dispatches "model".
   * @param {Model} model
   * @param {string} name
   */
  async adopt(model, name) {
    await this.current?.model.release();
    this.current = { model, name };
    this.dispatchEvent(new Event("model"));
  }

  /**
   * Runs a task with a button that cancels it, and shows its failure.
   * @param {string} description
   * @param {(signal: AbortSignal) => Promise<void>} task
   */
  async run(description, task) {
    if (this.#task) return;
    this.#task = new AbortController();
    const { signal } = this.#task;
    this.#enableControls();
    this.report(description);
    setShown("failure", false);
    try {
      await task(signal);
    } catch (error) {
      if (!signal.aborted) this.showFailure(error instanceof Error ? error.message : String(error));
    }
    this.#task = undefined;
    this.#enableControls();
  }

  /**
   * @param {string} description
   * @param {(model: Model, signal: AbortSignal) => Promise<void>} task
   */
  async runOnModel(description, task) {
    const model = this.current?.model;
    if (model) await this.run(description, (signal) => task(model, signal));
  }

  /** @param {string} description @param {number} [fraction] Of the task that is done. */
  report(description, fraction) {
    setText("activity-text", description);
    const bar = find("progress", HTMLProgressElement);
    if (fraction === undefined) bar.removeAttribute("value");
    else bar.value = fraction;
  }

  /** @param {string} message */
  showFailure(message) {
    setText("failure-text", message);
    setShown("failure", true);
  }

  #enableControls() {
    const busy = this.#task !== undefined;
    setShown("activity", busy);
    for (const control of document.querySelectorAll("[data-needs]")) {
      const lacksModel = control.getAttribute("data-needs") === "model" && !this.current;
      control.toggleAttribute("disabled", busy || lacksModel);
    }
  }
}
