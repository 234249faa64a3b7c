// Markdown's blocks, as models write them. HTML is text, and a line break stays one.

import { renderCode } from "./code.js";
import { make } from "./dom.js";
import { renderInline } from "./inline.js";

const MAX_DEPTH = 16;

const FENCE = /^( *)(`{3,}(?!.*`)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+$/;

/**
 * Gives the block that starts at a line and the line after it, if that block is of its kind.
 * @typedef {(lines: string[], start: number, depth: number) => [Node, number] | null} Reader
 */

/** @param {string[]} lines @param {number} start @param {(line: string, at: number) => boolean} holds */
function skipWhile(lines, start, holds) {
  let end = start;
  while (end < lines.length && holds(lines[end], end)) end++;
  return end;
}

/** @param {string} line */
const indentOf = (line) => line.length - line.trimStart().length;

/** @param {string[]} lines @param {number} most */
const outdent = (lines, most) => lines.map((line) => line.slice(Math.min(most, indentOf(line))));

/** One that is not closed runs to the end, as it does while it is being written. @type {Reader} */
function readCode(lines, start) {
  const [, indent, fence, language] = lines[start].match(FENCE) ?? [];
  if (!fence) return null;
  const closing = new RegExp(`^ *${fence[0]}{${fence.length},} *$`);
  const end = skipWhile(lines, start + 1, (line) => !closing.test(line));
  return [
    renderCode(outdent(lines.slice(start + 1, end), indent.length).join("\n"), language),
    end + 1,
  ];
}

/** The page's own title is its only h1. @type {Reader} */
function readHeading(lines, start) {
  const [, marks, text] = lines[start].match(HEADING) ?? [];
  if (!marks) return null;
  const tag = /** @type {const} */ (["h2", "h3", "h4", "h5", "h6", "h6"])[marks.length - 1];
  return [make(tag, {}, renderInline(text)), start + 1];
}

/** @type {Reader} */
function readRule(lines, start) {
  return RULE.test(lines[start]) ? [make("hr"), start + 1] : null;
}

/** @type {Reader} */
function readQuote(lines, start, depth) {
  const end = skipWhile(lines, start, (line) => QUOTE.test(line));
  if (end === start) return null;
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [make("blockquote", {}, readBlocks(inner, depth + 1)), end];
}

/** @type {Reader} */
function readList(lines, start, depth) {
  const first = lines[start].match(ITEM);
  if (!first) return null;
  const list = first[2] ? make("ol", { start: Number(first[2]) }) : make("ul");
  let at = start;
  for (;;) {
    const item = lines[at]?.match(ITEM);
    if (!item || !item[2] !== !first[2] || RULE.test(lines[at])) return [list, at];
    const end = skipWhile(
      lines,
      at + 1,
      (line) => !line.trim() || indentOf(line) > item[1].length + 1,
    );
    const inner = [
      lines[at].slice(item[0].length),
      ...outdent(lines.slice(at + 1, end), item[0].length),
    ];
    list.append(make("li", {}, readBlocks(inner, depth + 1)));
    at = end;
  }
}

/** @param {string[]} lines @param {number} at */
const startsTable = (lines, at) => lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");

/** @type {Reader} */
function readTable(lines, start) {
  if (!startsTable(lines, start)) return null;
  const end = skipWhile(lines, start + 2, (line) => line.includes("|"));
  const [head, rule, ...body] = lines.slice(start, end).map((line) =>
    line
      .trim()
      .replace(/^\||(?<!\\)\|$/g, "")
      .split(/(?<!\\)\|/)
      .map((cell) => cell.trim()),
  );
  const sides = rule.map((cell) =>
    !cell.endsWith(":") ? "" : cell[0] === ":" ? "centre" : "right",
  );
  /** @param {"th" | "td"} tag @param {string[]} cells */
  const row = (tag, cells) =>
    make(
      "tr",
      {},
      cells.map((cell, i) => make(tag, { className: sides[i] ?? "" }, renderInline(cell))),
    );
  return [make("table", {}, [row("th", head), ...body.map((cells) => row("td", cells))]), end];
}

/** @param {string[]} lines @param {number} start @returns {[Node, number]} */
function readParagraph(lines, start) {
  const starts = [FENCE, HEADING, RULE, QUOTE, ITEM, /^\s*$/];
  const end = skipWhile(
    lines,
    start + 1,
    (line, at) => !starts.some((kind) => kind.test(line)) && !startsTable(lines, at),
  );
  return [make("p", {}, renderInline(lines.slice(start, end).join("\n").trim())), end];
}

const READERS = [readCode, readHeading, readRule, readQuote, readList, readTable];

/** @param {string[]} lines @param {number} depth @returns {Node[]} */
function readBlocks(lines, depth) {
  if (depth > MAX_DEPTH) return [make("p", {}, [lines.join("\n")])];
  const blocks = [];
  for (let at = 0; ; ) {
    at = skipWhile(lines, at, (line) => !line.trim());
    if (at >= lines.length) return blocks;
    let found = null;
    for (const read of READERS) found ??= read(lines, at, depth);
    const [block, end] = found ?? readParagraph(lines, at);
    blocks.push(block);
    at = end;
  }
}

/**
 * Blocks that have not changed stay, and so does a selection in them.
 * @param {Element} parent @param {string} text
 */
export function showMarkdown(parent, text) {
  const blocks = readBlocks(text.split(/\r?\n/), 0);
  let kept = 0;
  while (blocks[kept]?.isEqualNode(parent.childNodes[kept] ?? null)) kept++;
  while (parent.childNodes.length > kept) parent.lastChild?.remove();
  for (const block of blocks.slice(kept)) parent.append(block);
}
