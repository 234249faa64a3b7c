/** @import { DownloadProgress } from "./ingot.d.ts" */
/** @import { Place, Reply, Request } from "./protocol.d.ts" */

/**
 * @typedef {object} Extras The parts of a call that are not JSON.
 * @property {Place} [source]
 * @property {AbortSignal} [signal]
 * @property {(event: any) => void} [onEvent]
 * @property {(progress: DownloadProgress) => void} [onDownload]
 */

/** The page's end of the worker: turns messages into promises and streams. */
export class Connection {
  #worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  /** @type {Map<number, (reply: Reply) => void>} */
  #listeners = new Map();
  #lastId = 0;
  #whyClosed = "";

  constructor() {
    this.#worker.onmessage = ({ data }) => this.#listeners.get(data.id)?.(data);
    this.#worker.onerror = ({ message }) =>
      this.close(`Ingot's worker failed: ${message ?? "its files could not be loaded"}`);
  }

  /**
   * @param {string} method
   * @param {object} options
   * @param {Extras} [extras]
   * @returns {Promise<any>}
   */
  async call(method, options, { source, signal, onEvent, onDownload } = {}) {
    if (this.#whyClosed) throw new Error(this.#whyClosed);
    signal?.throwIfAborted();
    const id = ++this.#lastId;
    this.#send({ id, method, options: toJson({ ...options, source: source?.name }), source });

    const cancel = () => this.#send({ id, cancel: true });
    signal?.addEventListener("abort", cancel);
    return new Promise((resolve, reject) => {
      this.#listeners.set(id, (reply) => {
        if ("event" in reply) onEvent?.(reply.event);
        else if ("download" in reply) onDownload?.(reply.download);
        else if ("result" in reply) resolve(reply.result);
        else reject(signal?.aborted ? signal.reason : new Error(reply.error));
      });
    }).finally(() => {
      this.#listeners.delete(id);
      signal?.removeEventListener("abort", cancel);
    });
  }

  /**
   * Yields a call's events, and returns its result.
   * @param {string} method
   * @param {object} options
   * @param {AbortSignal} [signal]
   * @returns {AsyncGenerator<any, any>}
   */
  async *stream(method, options, signal) {
    const leaving = new AbortController();
    /** @type {unknown[]} */
    const events = [];
    let ended = false;
    let wake = () => {};
    const result = this.call(method, options, {
      signal: signal ? AbortSignal.any([signal, leaving.signal]) : leaving.signal,
      onEvent(event) {
        events.push(event);
        wake();
      },
    });
    const end = () => {
      ended = true;
      wake();
    };
    result.then(end, end);

    try {
      while (events.length > 0 || !ended) {
        signal?.throwIfAborted();
        if (events.length > 0) yield events.shift();
        else await new Promise((resolve) => (wake = () => resolve(undefined)));
      }
      return await result;
    } finally {
      leaving.abort();
    }
  }

  close(reason = "Ingot has been closed") {
    this.#whyClosed ||= reason;
    this.#worker.terminate();
    for (const [id, listener] of this.#listeners) listener({ id, error: reason });
  }

  /** @param {Request} request */
  #send(request) {
    this.#worker.postMessage(request);
  }
}

/**
 * JSON would turn NaN into null, which means the default. As a string it is refused by name.
 * @param {object} options
 */
function toJson(options) {
  return JSON.stringify(options, (_, value) =>
    typeof value === "number" && !Number.isFinite(value) ? String(value) : value,
  );
}
