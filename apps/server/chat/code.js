// A block of code, coloured by what most languages have in common.

import { copyButton, make } from "./dom.js";

const HASH_COMMENTS = /^(py|python|sh|bash|zsh|shell|ruby|rb|yaml|yml|toml|r|perl|cmake)$/;
const SLASH_COMMENTS =
  /^(c|cpp|c\+\+|cuda|cs|csharp|go|java|js|javascript|jsx|json|kotlin|php|rust|rs|swift|ts|typescript|tsx)$/;
const KEYWORDS = `and as async auto await bool break case catch class const continue def do done elif
  else enum except export false False fi finally float fn for from func function if impl import in
  int interface is lambda let match mut namespace new nil None not null or package private pub public
  raise return static struct switch then throw true True try type use using var void while with yield`;

/** @param {RegExp} comment */
function tokens(comment) {
  const parts = [
    `(?<comment>${comment.source})`,
    /(?<string>"""[\s\S]*?(?:"""|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n]){0,200}')/.source,
    /(?<number>\b\d[\w.]*)/.source,
    `(?<keyword>\\b(?:${KEYWORDS.split(/\s+/).join("|")})\\b)`,
  ];
  return new RegExp(parts.join("|"), "g");
}

const HASH_TOKENS = tokens(/(?<!\S)#.*/);
const SLASH_TOKENS = tokens(/\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/);

/** @param {string} code @param {string} language */
function colour(code, language) {
  const hasHashes = HASH_COMMENTS.test(language);
  if (!hasHashes && !SLASH_COMMENTS.test(language)) return [code];
  const nodes = [];
  let done = 0;
  for (const match of code.matchAll(hasHashes ? HASH_TOKENS : SLASH_TOKENS)) {
    const [className] = Object.entries(match.groups ?? {}).find(([, text]) => text) ?? [];
    nodes.push(code.slice(done, match.index), make("span", { className }, [match[0]]));
    done = match.index + match[0].length;
  }
  return [...nodes, code.slice(done)];
}

/** @param {string} code @param {string} language */
export function renderCode(code, language) {
  return make("figure", {}, [
    make("figcaption", {}, [make("span", {}, [language]), copyButton(code)]),
    make("pre", {}, [make("code", {}, colour(code, language.toLowerCase()))]),
  ]);
}
