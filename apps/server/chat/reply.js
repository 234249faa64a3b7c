// An assistant's message: how it is asked for, and how it is shown.

import { streamChat } from "./client.js";
import { button, copyButton, make } from "./dom.js";
import { showMarkdown } from "./markdown.js";

/** @import { Chat, Message } from "./store.js" */

/** @param {Message} message */
function contentOf({ content, pictures = [] }) {
  if (pictures.length === 0) return content;
  const parts = pictures.map((url) => ({ type: "image_url", image_url: { url } }));
  return [...parts, { type: "text", text: content }];
}

/** @param {Chat} chat @param {string} model */
export function requestFor({ settings, messages }, model) {
  const { system, reasoning_effort, ...sampling } = settings;
  const numbers = Object.entries(sampling).filter(([, text]) => text !== "");
  return {
    model,
    messages: [
      ...(system ? [{ role: "system", content: system }] : []),
      ...messages.map((message) => ({ role: message.role, content: contentOf(message) })),
    ],
    reasoning_effort: reasoning_effort || undefined,
    ...Object.fromEntries(numbers.map(([name, text]) => [name, Number(text)])),
  };
}

/**
 * Fills `reply` as the server writes it.
 * @param {Message} reply @param {Parameters<typeof streamChat>} request @param {() => void} onChange
 */
export async function receive(reply, request, onChange) {
  const arrivals = { first: 0, last: 0, count: 0 };
  let isCut = false;
  for await (const { choices, usage } of streamChat(...request)) {
    const { content, reasoning_content: reasoning } = choices[0]?.delta ?? {};
    if (content || reasoning) {
      arrivals.last = performance.now();
      if (arrivals.count++ === 0) arrivals.first = arrivals.last;
    }
    reply.content += content ?? "";
    if (reasoning) reply.reasoning = (reply.reasoning ?? "") + reasoning;
    isCut ||= choices[0]?.finish_reason === "length";
    // A chunk may hold several tokens, so their count is a guess until the server gives it.
    const count = usage?.completion_tokens ?? arrivals.count;
    const seconds = (arrivals.last - arrivals.first) / 1000;
    reply.note = [
      usage && `${count} ${count === 1 ? "token" : "tokens"}`,
      seconds > 0 && `${((count - 1) / seconds).toFixed(1)} tokens/s`,
      isCut && "cut off at the limit",
    ]
      .filter(Boolean)
      .join(" · ");
    onChange();
  }
}

export class ReplyView {
  #summary = make("summary");
  #reasoning = make("div", { className: "prose" });
  #fold = make("details", {}, [this.#summary, this.#reasoning]);
  #answer = make("div", { className: "prose answer" });
  #footer = make("footer");
  element = make("article", { className: "assistant" }, [this.#fold, this.#answer, this.#footer]);

  /** @param {Message} reply @param {{isWriting?: boolean, retry?: () => void}} state */
  show(reply, { isWriting = false, retry }) {
    this.element.ariaBusy = String(isWriting);
    this.#fold.hidden = !reply.reasoning;
    this.#summary.textContent = isWriting && !reply.content ? "Reasoning…" : "Reasoning";
    showMarkdown(this.#reasoning, reply.reasoning ?? "");
    showMarkdown(this.#answer, reply.content);
    this.#footer.replaceChildren(make("span", {}, [reply.note ?? ""]));
    if (!isWriting) this.#footer.append(copyButton(reply.content));
    if (retry) this.#footer.append(button("Retry", retry));
    return this.element;
  }
}
