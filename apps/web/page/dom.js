// Everything reaches the page through these, as text nodes. Nothing is ever parsed as markup.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Node | string)[]} children
 */
export function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** @param {string} id @param {string} text */
export function setText(id, text) {
  find(id, HTMLElement).textContent = text;
}

/** @param {string} id @param {boolean} shown */
export function setShown(id, shown) {
  find(id, HTMLElement).hidden = !shown;
}

/** @param {string} id */
export function numberIn(id) {
  return find(id, HTMLInputElement).valueAsNumber;
}

/** @param {string} id @param {() => void} action */
export function onSubmit(id, action) {
  find(id, HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/** @param {string} id @param {Record<string, string | number>} figures By their labels. */
export function setFigures(id, figures) {
  find(id, HTMLDListElement).replaceChildren(
    ...Object.entries(figures).map(([label, value]) =>
      make("div", make("dt", label), make("dd", String(value))),
    ),
  );
}

/** For example "81.9M". */
export const compact = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
}).format;
