// The module that a page imports. ingot.d.ts documents it; the work happens in worker.js.

import { Connection } from "./connection.js";

/** @import * as Api from "./ingot.d.ts" */

/** @type {typeof Api.whyUnavailable} */
export async function whyUnavailable() {
  if (!isSecureContext) {
    return "Browsers offer WebGPU only to pages that come over HTTPS or from localhost.";
  }
  const { gpu } = /** @type {{gpu?: {requestAdapter(): Promise<unknown>}}} */ (navigator);
  if (!gpu) return "This browser does not have WebGPU, or has it switched off.";
  if (!(await gpu.requestAdapter())) {
    return "This browser has WebGPU, but offers no GPU. Hardware acceleration may be switched off.";
  }
  if (!("Suspending" in WebAssembly)) {
    return "This browser has WebGPU, but lacks WebAssembly's JavaScript Promise Integration (JSPI).";
  }
  return null;
}

/** @type {typeof Api.open} */
export async function open(options = {}) {
  const reason = await whyUnavailable();
  if (reason) throw new Error(reason);
  const connection = new Connection();
  try {
    return new Ingot(connection, await connection.call("open", options));
  } catch (error) {
    connection.close();
    throw error;
  }
}

/** @implements {Api.Ingot} */
class Ingot {
  #connection;

  /** @param {Connection} connection @param {Api.DeviceInfo} device */
  constructor(connection, device) {
    this.#connection = connection;
    this.device = device;
  }

  /** @type {Api.Ingot["load"]} */
  async load(source, { signal, endpoint, onDownload, ...options } = {}) {
    const extras = { source: place(source, endpoint), signal, onDownload };
    return new Model(this.#connection, await this.#connection.call("load", options, extras));
  }

  /** @type {Api.Ingot["train"]} */
  async train(text, { from, signal, endpoint, onDownload, onProgress, ...options } = {}) {
    const source = from === undefined ? undefined : place(from, endpoint);
    const extras = { source, signal, onDownload, onEvent: onProgress };
    const trained = await this.#connection.call("train", { ...options, text }, extras);
    return new Model(this.#connection, trained);
  }

  close() {
    this.#connection.close();
  }
}

/** @implements {Api.Model} */
class Model {
  #connection;
  #number;

  /** @param {Connection} connection @param {{number: number, info: Api.ModelInfo}} kept */
  constructor(connection, { number, info }) {
    this.#connection = connection;
    this.#number = number;
    this.info = info;
  }

  /** @type {Api.Model["generate"]} */
  generate(prompt, { signal, ...options } = {}) {
    return this.#connection.stream("generate", { ...options, prompt, model: this.#number }, signal);
  }

  /** @type {Api.Model["embed"]} */
  embed(texts, options) {
    return this.#call("embed", { ...options, texts });
  }

  /** @type {Api.Model["surprise"]} */
  surprise(text, options) {
    return this.#call("surprise", { ...options, text });
  }

  /** @type {Api.Model["attention"]} */
  attention(text, options) {
    return this.#call("attention", { ...options, text });
  }

  /** @type {Api.Model["layerStates"]} */
  layerStates(text, options) {
    return this.#call("layerStates", { ...options, text });
  }

  save() {
    return this.#call("save", {});
  }

  async release() {
    await this.#call("release", {});
  }

  /** @param {string} method @param {Api.Cancellable & Record<string, unknown>} options */
  #call(method, { signal, ...options }) {
    return this.#connection.call(method, { ...options, model: this.#number }, { signal });
  }
}

/**
 * @param {Api.Source} source
 * @returns {import("./protocol.d.ts").Place}
 */
function place(source, endpoint = "https://huggingface.co") {
  if (typeof source === "string") {
    return { name: source, endpoint: new URL(endpoint, location.href).href };
  }
  const files = Array.from(source ?? []);
  if (files.length === 0 || !files.every((file) => file instanceof File)) {
    throw new TypeError("a model's source must be a name on the hub, or the files of its folder");
  }
  return { name: files[0].webkitRelativePath.split("/")[0] || "the selection", files };
}
