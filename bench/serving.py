"""Runs `ingot serve`, and times any server of OpenAI's protocol as its clients see it."""

import asyncio
import json
import random
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import BIN_DIR


@dataclass(frozen=True)
class Load:
    """Distinct random prompts that are sent at once."""

    streams: int
    prompt_tokens: int
    reply_tokens: int


@contextmanager
def ingot_port(model: Path, *flags: object) -> Iterator[int]:
    line = [BIN_DIR / "ingot", "serve", model, "--port", 0, "--json", *flags]
    with subprocess.Popen([*map(str, line)], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            yield int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
        finally:
            server.terminate()


async def stream(port: int, load: Load) -> None:
    prompt = random.choices(range(1000, 30000), k=load.prompt_tokens)
    settings = {"max_tokens": load.reply_tokens, "temperature": 0, "ignore_eos": True}
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    body = json.dumps({"prompt": prompt, **settings, **streaming})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nConnection: close"
    head += f"\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    writer.write(f"{head}\r\n\r\n{body}".encode())
    reply = await reader.read()
    writer.close()
    counts = re.findall(rb'"completion_tokens": ?(\d+)', reply)
    if not counts or int(counts[-1]) != load.reply_tokens:
        raise RuntimeError(f"The reply is incomplete: {reply[-500:]!r}")


def rate(port: int, load: Load, repeats: int) -> float:
    """Of the replies' tokens, or of the prompts' where a reply is one token."""

    async def wave() -> float:
        start = time.perf_counter()
        await asyncio.gather(*(stream(port, load) for _ in range(load.streams)))
        return time.perf_counter() - start

    # The first two warm up, and capture the steps.
    seconds = [asyncio.run(wave()) for _ in range(2 + repeats)][2:]
    token_count = load.reply_tokens if load.reply_tokens > 1 else load.prompt_tokens
    return load.streams * token_count / statistics.median(seconds)
