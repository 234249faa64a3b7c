// The pictures of a message that is being written, and of one that was sent.

import { button, make } from "./dom.js";

/** @param {File} file @returns {Promise<string>} */
function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** @param {string} src */
export function picture(src) {
  return make("img", { src, alt: "A picture" });
}

export class Attachments {
  /** @type {string[]} */
  urls = [];
  #element;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
  }

  /** @param {Iterable<File>} files */
  async add(files) {
    const added = await Promise.all([...files].map(dataUrl));
    this.set([...this.urls, ...added]);
  }

  /** @param {string[]} urls */
  set(urls) {
    this.urls = urls;
    const buttons = urls.map((url, index) => {
      const remove = button("", () => this.set(urls.filter((_, other) => other !== index)));
      remove.ariaLabel = `Remove picture ${index + 1}`;
      remove.append(picture(url));
      return remove;
    });
    this.#element.replaceChildren(...buttons);
  }
}
