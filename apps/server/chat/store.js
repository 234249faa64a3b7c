// Conversations in the browser's storage. Each has a key of its own, so tabs keep each other's.

const VERSION = 1;
const PREFIX = "ingot.chat.";

/**
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string[]} [pictures] As data URLs.
 * @property {string} [reasoning]
 * @property {string} [note] How fast it came, and why it ended early.
 *
 * @typedef {object} Chat
 * @property {string} id
 * @property {number} time Of its last change.
 * @property {Record<string, string>} settings By the names of the form's fields.
 * @property {Message[]} messages
 */

/** @param {Record<string, string>} settings @returns {Chat} */
export function newChat(settings) {
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  return { id, time: Date.now(), settings, messages: [] };
}

/** One that is damaged, or of another version, is left where it is. @returns {Chat | undefined} @param {string} id */
export function loadChat(id) {
  try {
    const { version, time, settings, messages } = JSON.parse(localStorage[PREFIX + id]);
    const isWhole = messages.every((/** @type {Message} */ it) => typeof it.content === "string");
    return version === VERSION && isWhole
      ? { id, time, settings: { ...settings }, messages }
      : undefined;
  } catch {
    return undefined;
  }
}

/** The latest first. */
export function loadChats() {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .flatMap((key) => loadChat(key.slice(PREFIX.length)) ?? [])
    .sort((first, second) => second.time - first.time);
}

/** Throws if the storage is full. @param {Chat} chat */
export function saveChat({ id, settings, messages }) {
  const stored = { version: VERSION, time: Date.now(), settings, messages };
  localStorage.setItem(PREFIX + id, JSON.stringify(stored));
}

/** @param {string} id */
export function removeChat(id) {
  localStorage.removeItem(PREFIX + id);
}
