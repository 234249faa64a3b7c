// Markdown within a paragraph.

import { make } from "./dom.js";

const MAX_DEPTH = 8;

// Every span is bounded, so that a text full of unclosed marks takes linear time.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!#$*+\-.<>\\_`|~])/,
    /(?<!`)(?<ticks>`{1,8})(?!`)(?<code>.{1,2000}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /(?<address>https?:\/\/[^\s<>()`*]{0,2000}[^\s<>()`*.,;:!?'"\]])/,
    /(?<stars>\*{1,3})(?<starred>[^\s*](?:.{0,2000}?[^\s\\])??)(?<!\s\*)\k<stars>(?!\*)/,
    /(?<![\p{L}\p{N}_])(?<lines>_{1,3})(?<lined>[^\s_](?:.{0,2000}?\S)??)\k<lines>(?![\p{L}\p{N}_])/u,
    /~~(?<struck>\S.{0,2000}?)~~/,
  ]
    .map((part) => part.source)
    .join("|"),
  "gsu",
);

/**
 * An image is a link too: loading it would tell its host what the model chose to put in the address.
 * @param {string} target @param {(Node | string)[]} label
 */
function link(target, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(target)) return make("span", {}, label);
  return make("a", { href: target, title: target, target: "_blank", rel: "noreferrer" }, label);
}

/** @param {Record<string, string>} span @param {number} depth */
function renderSpan(span, depth) {
  if (span.escaped) return span.escaped;
  if (span.code) return make("code", {}, [span.code.replace(/^ (.+) $/s, "$1")]);
  if (span.address) return link(span.address, [span.address]);
  const inner = renderInline(
    span.starred ?? span.lined ?? span.struck ?? (span.label || span.target),
    depth + 1,
  );
  if (span.target) return link(span.target, inner);
  if (span.struck) return make("del", {}, inner);
  const strength = (span.stars ?? span.lines).length;
  if (strength === 1) return make("em", {}, inner);
  return make("strong", {}, strength === 2 ? inner : [make("em", {}, inner)]);
}

/** @param {string} text @returns {(Node | string)[]} */
export function renderInline(text, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(SPAN)) {
    nodes.push(text.slice(done, match.index), renderSpan(match.groups ?? {}, depth));
    done = match.index + match[0].length;
  }
  return [...nodes, text.slice(done)];
}
