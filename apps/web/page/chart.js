/** @import { TrainProgress } from "../module/ingot.js" */

const margin = { left: 38, right: 18, top: 10, bottom: 24 };

/** Loss against steps, drawn at its size on the screen so that labels keep theirs. */
export class LossChart {
  #svg;
  /** @type {TrainProgress[]} */
  #reports = [];

  /** @param {SVGSVGElement} svg */
  constructor(svg) {
    this.#svg = svg;
    new ResizeObserver(() => this.#draw()).observe(svg);
  }

  clear() {
    this.#reports = [];
  }

  /** @param {TrainProgress} report */
  add(report) {
    this.#reports.push(report);
    this.#draw();
  }

  #draw() {
    const reports = this.#reports;
    const { width, height } = this.#svg.getBoundingClientRect();
    if (reports.length === 0 || width === 0) return;

    const training = reports.map(({ step, loss }) => [step, loss]);
    const validation = reports.flatMap(({ step, validationLoss }) =>
      validationLoss === undefined ? [] : [[step, validationLoss]],
    );
    const losses = [...training, ...validation].map(([, loss]) => loss);
    const lowest = Math.floor(losses.reduce((a, b) => Math.min(a, b)) * 2) / 2;
    const highest = Math.floor(losses.reduce((a, b) => Math.max(a, b)) * 2 + 1) / 2;
    const { steps } = reports[0];
    const x = scale(0, steps, margin.left, width - margin.right);
    const y = scale(lowest, highest, height - margin.bottom, margin.top);
    const points = (/** @type {number[][]} */ series) =>
      series.map(([step, loss]) => `${x(step).toFixed(1)},${y(loss).toFixed(1)}`).join(" ");

    this.#svg.replaceChildren(
      ...ticks(lowest, highest, 6).flatMap((loss) => [
        shape("line", { x1: x(0), x2: x(steps), y1: y(loss), y2: y(loss) }),
        shape("text", { x: x(0) - 8, y: y(loss) + 4, "text-anchor": "end" }, loss.toFixed(1)),
      ]),
      ...ticks(0, steps, Math.min(steps, width / 90)).map((step) =>
        shape("text", { x: x(step), y: height - 4, "text-anchor": "middle" }, String(step)),
      ),
      shape("polyline", { class: "training", points: points(training) }),
      shape("polyline", { class: "validation", points: points(validation) }),
      ...validation.map(([step, loss]) => shape("circle", { cx: x(step), cy: y(loss), r: 3.5 })),
    );
  }
}

/** @param {number} first @param {number} last @param {number} start @param {number} end */
function scale(first, last, start, end) {
  return (/** @type {number} */ value) =>
    start + ((value - first) / (last - first)) * (end - start);
}

/**
 * Round values from `first` to `last`, with at most `gapCount` gaps between them.
 * @param {number} first @param {number} last @param {number} gapCount
 */
function ticks(first, last, gapCount) {
  const leastGap = (last - first) / gapCount;
  const power = 10 ** Math.floor(Math.log10(leastGap));
  const gap = power * ([1, 2, 5].find((factor) => factor * power >= leastGap) ?? 10);
  const values = [];
  for (let index = Math.ceil(first / gap); index * gap <= last; ++index) values.push(index * gap);
  return values;
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}
