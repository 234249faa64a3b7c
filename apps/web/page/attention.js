import { make } from "./dom.js";

/** @import { Attention } from "../module/ingot.js" */

// Red, green and blue that show on both the light and the dark theme.
const mapColour = [26, 150, 160];

/** One layer's heads as small maps, and the text coloured by what one token attends to. */
export class AttentionView {
  #heads;
  #text;
  /** @type {Attention} */
  #attention = { tokens: [], heads: [] };
  #head = 0;
  #query = 0;

  /** @param {HTMLElement} heads @param {HTMLElement} text */
  constructor(heads, text) {
    this.#heads = heads;
    this.#text = text;
    text.tabIndex = 0;
    text.onkeydown = (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (move && this.#query + move in this.#attention.tokens) {
        this.#choose(this.#head, this.#query + move);
      }
    };
  }

  /** @param {Attention} attention */
  show(attention) {
    const { tokens, heads } = attention;
    const sameLength = tokens.length === this.#attention.tokens.length;
    this.#attention = attention;
    this.#heads.replaceChildren(
      ...heads.map((weights, head) => {
        const button = make("button", drawMap(weights, tokens.length), `Head ${head}`);
        button.onclick = () => this.#choose(head, this.#query);
        return button;
      }),
    );
    this.#text.replaceChildren(
      ...tokens.map((token, query) => {
        const span = make("span", token);
        span.onclick = () => this.#choose(this.#head, query);
        return span;
      }),
    );
    this.#choose(
      Math.min(this.#head, heads.length - 1),
      sameLength ? this.#query : tokens.length - 1,
    );
  }

  /** @param {number} head @param {number} query */
  #choose(head, query) {
    this.#head = head;
    this.#query = query;
    this.#heads.querySelectorAll("button").forEach((button, index) => {
      button.ariaPressed = String(index === head);
    });
    const count = this.#attention.tokens.length;
    const weights = this.#attention.heads[head].subarray(query * count, (query + 1) * count);
    const largest = Math.max(...weights);
    this.#text.querySelectorAll("span").forEach((span, key) => {
      span.className = key === query ? "query" : key > query ? "later" : "";
      span.title = `${(100 * weights[key]).toFixed(1)}%`;
      span.style.setProperty("--strength", String(weights[key] / largest));
    });
  }
}

/**
 * One pixel for each weight. The square root lets small weights show beside a dominant one.
 * @param {Float32Array} weights
 * @param {number} size
 */
function drawMap(weights, size) {
  const image = new ImageData(size, size);
  for (const [index, weight] of weights.entries()) {
    image.data.set([...mapColour, 255 * Math.sqrt(weight)], 4 * index);
  }
  const canvas = Object.assign(make("canvas"), { width: size, height: size });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}
