// The server's routes. Addresses are relative, so the page also works under a proxy's prefix.

export class KeyError extends Error {}

/** @param {string} path @param {string} key @param {RequestInit} options */
async function call(path, key, options = {}) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (key) headers.set("Authorization", `Bearer ${key}`);
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `the server answered with status ${response.status}`;
  throw response.status === 401 ? new KeyError(message) : new Error(message);
}

/** @param {string} key @returns {Promise<string[]>} */
export async function modelNames(key) {
  const { data } = await (await call("v1/models", key)).json();
  return data.map((/** @type {{id: string}} */ model) => model.id);
}

/** The chunks of a streamed reply. @param {object} request @param {string} key @param {AbortSignal} signal */
export async function* streamChat(request, key, signal) {
  const body = JSON.stringify({
    ...request,
    stream: true,
    stream_options: { include_usage: true },
  });
  const response = await call("v1/chat/completions", key, { method: "POST", body, signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const read = await reader?.read();
    if (!read || read.done) throw new Error("the connection closed before the reply ended");
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((it) => it.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
