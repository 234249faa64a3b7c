import { KeyError, modelNames } from "./client.js";
import { button, find, make } from "./dom.js";
import { Attachments, picture } from "./pictures.js";
import { ReplyView, receive, requestFor } from "./reply.js";
import { loadChat, loadChats, newChat, removeChat, saveChat } from "./store.js";

/** @import { Chat, Message } from "./store.js" */

const log = find("log", HTMLElement);
const problem = find("problem", HTMLElement);
const settings = find("settings", HTMLFormElement);
const composer = find("composer", HTMLFormElement);
const draft = find("draft", HTMLTextAreaElement);
const send = find("send", HTMLButtonElement);
const files = find("files", HTMLInputElement);
const attachments = new Attachments(find("attached", HTMLElement));
const key = find("key", HTMLInputElement);
const model = find("model", HTMLSelectElement);
const showChats = find("show-chats", HTMLButtonElement);
const showSettings = find("show-settings", HTMLButtonElement);
const fields = /** @type {HTMLInputElement[]} */ ([...settings.elements]);

let chat = loadChat(location.hash.slice(1)) ?? newChat(loadChats()[0]?.settings ?? {});
/** @type {AbortController | null} */
let running = null;

/** @param {unknown} error */
function report(error) {
  if (error instanceof KeyError) key.hidden = false;
  problem.textContent = error instanceof Error ? error.message : String(error);
}

/** @param {Chat} changed */
function keep(changed) {
  try {
    if (changed.messages.length > 0) saveChat(changed);
    else removeChat(changed.id);
  } catch {
    report("This conversation is not saved: the browser's storage is full. Delete older ones.");
  }
  listChats();
}

function listChats() {
  const rows = loadChats().map((each) => {
    const title = each.messages[0]?.content.slice(0, 80) || "A picture";
    const choose = button(title, () =>
      open(each.id === chat.id ? chat : (loadChat(each.id) ?? each)),
    );
    choose.ariaCurrent = String(each.id === chat.id);
    const remove = button("×", () => {
      if (!confirm(`Delete “${title}”?`)) return;
      const removed = each.id === chat.id ? chat : each;
      removed.messages = [];
      if (removed === chat) open(newChat(chat.settings));
      keep(removed);
    });
    remove.ariaLabel = `Delete ${title}`;
    return make("li", {}, [choose, remove]);
  });
  find("chat-list", HTMLElement).replaceChildren(...rows);
}

function showMessages() {
  const views = chat.messages.map((message) => {
    if (message.role === "user") {
      const pictures = (message.pictures ?? []).map(picture);
      return make("p", { className: "user" }, [...pictures, message.content]);
    }
    const isLast = message === chat.messages.at(-1);
    return new ReplyView().show(message, { retry: isLast ? retry : undefined });
  });
  log.replaceChildren(...views);
  log.scrollTop = log.scrollHeight;
}

/** @param {Chat} chosen */
function open(chosen) {
  showChats.ariaExpanded = "false";
  if (chosen === chat && running) return;
  running?.abort();
  chat = chosen;
  history.replaceState(null, "", `#${chat.id}`);
  for (const field of fields) field.value = chat.settings[field.name] ?? "";
  problem.textContent = "";
  showMessages();
  listChats();
  draft.focus();
}

/** Answers `messages`, which become the conversation if any reply comes. @param {Message[]} messages */
async function answer(messages) {
  const asked = chat;
  const earlier = asked.messages;
  /** @type {Message} */
  const reply = { role: "assistant", content: "" };
  const view = new ReplyView();
  let frame = 0;
  /** @param {boolean} isWriting */
  const draw = (isWriting) => {
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 48;
    view.show(reply, { isWriting, retry: isWriting ? undefined : retry });
    if (isAtEnd) log.scrollTop = log.scrollHeight;
    cancelAnimationFrame(frame);
    frame = 0;
  };

  asked.messages = messages;
  const request = requestFor(asked, model.value);
  showMessages();
  log.append(view.show(reply, { isWriting: true }));
  log.scrollTop = log.scrollHeight;
  asked.messages = [...messages, reply];
  running = new AbortController();
  problem.textContent = "";
  send.textContent = "Stop";
  let isAnswered = true;
  try {
    await receive(reply, [request, key.value, running.signal], () => {
      frame ||= requestAnimationFrame(() => draw(true));
    });
  } catch (error) {
    if (!running.signal.aborted) report(error);
    reply.note = running.signal.aborted ? "Stopped" : "Interrupted";
    isAnswered = Boolean(reply.content || reply.reasoning);
  }
  running = null;
  send.textContent = "Send";
  draw(false);
  if (!isAnswered && asked.messages.includes(reply)) asked.messages = earlier;
  if (!isAnswered && asked === chat) showMessages();
  keep(asked);
  return isAnswered;
}

function retry() {
  if (!running) answer(chat.messages.slice(0, -1));
}

async function showModels() {
  try {
    const names = await modelNames(key.value);
    find("title", HTMLElement).textContent = names[0];
    model.replaceChildren(...names.map((name) => new Option(name, name)));
    model.hidden = names.length < 2;
    problem.textContent = "";
  } catch (error) {
    report(error);
  }
}

/** @param {HTMLButtonElement} control */
function toggle(control) {
  control.ariaExpanded = String(control.ariaExpanded !== "true");
  settings.hidden = showSettings.ariaExpanded !== "true";
}

composer.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (running) return running.abort();
  const content = draft.value.trim();
  const pictures = attachments.urls;
  if (!content && pictures.length === 0) return;
  if (!settings.checkValidity()) {
    if (settings.hidden) toggle(showSettings);
    return settings.reportValidity();
  }
  draft.value = "";
  attachments.set([]);
  if (await answer([...chat.messages, { role: "user", content, pictures }])) return;
  draft.value ||= content;
  attachments.set([...pictures, ...attachments.urls]);
});
draft.addEventListener("paste", (event) => {
  const pasted = [...(event.clipboardData?.files ?? [])];
  attachments.add(pasted.filter((file) => file.type.startsWith("image/"))).catch(report);
});
find("attach", HTMLElement).onclick = () => files.click();
files.onchange = async () => {
  await attachments.add(files.files ?? []).catch(report);
  files.value = "";
};
draft.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) composer.requestSubmit();
});
settings.oninput = () => {
  chat.settings = Object.fromEntries(fields.map((field) => [field.name, field.value]));
};
settings.onchange = () => keep(chat);
showChats.onclick = () => toggle(showChats);
showSettings.onclick = () => toggle(showSettings);
find("new-chat", HTMLElement).onclick = () => open(newChat(chat.settings));
key.onchange = showModels;
addEventListener("pagehide", () => running && keep(chat));
// Another tab has changed a conversation, which this one would otherwise write over.
addEventListener("storage", (event) => {
  if (event.key?.endsWith(chat.id) && !running) open(loadChat(chat.id) ?? newChat(chat.settings));
  listChats();
});

open(chat);
showModels();
