"""Runs `ingot serve`, and times any server of OpenAI's protocol as its clients see it."""

import asyncio
import itertools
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


async def stream(port: int, load: Load, arrivals: list[float]) -> None:
    """Adds the time at which each part of the reply comes."""
    prompt = random.choices(range(1000, 30000), k=load.prompt_tokens)
    settings = {"max_tokens": load.reply_tokens, "temperature": 0, "ignore_eos": True}
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    body = json.dumps({"prompt": prompt, **settings, **streaming})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nConnection: close"
    head += f"\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    writer.write(f"{head}\r\n\r\n{body}".encode())
    parts = []
    while part := await reader.read(1 << 16):
        arrivals.append(time.perf_counter())
        parts.append(part)
    reply = b"".join(parts)
    writer.close()
    counts = re.findall(rb'"completion_tokens": ?(\d+)', reply)
    if not counts or int(counts[-1]) != load.reply_tokens:
        raise RuntimeError(f"The reply is incomplete: {reply[-500:]!r}")


def rate(port: int, load: Load, repeats: int) -> float:
    """Of the replies' tokens, or of the prompts' where a reply is one token."""

    async def wave() -> float:
        start = time.perf_counter()
        await asyncio.gather(*(stream(port, load, []) for _ in range(load.streams)))
        return time.perf_counter() - start

    # The first warms up.
    seconds = [asyncio.run(wave()) for _ in range(1 + repeats)][1:]
    token_count = load.reply_tokens if load.reply_tokens > 1 else load.prompt_tokens
    return load.streams * token_count / statistics.median(seconds)


def stall(port: int, load: Load, prompt_tokens: int) -> tuple[float, float]:
    """Seconds that a prompt costs the median running reply: in all, and in its longest pause."""
    arrivals: list[list[float]] = [[] for _ in range(load.streams)]

    async def wave() -> int:
        replies = asyncio.gather(*(stream(port, load, own) for own in arrivals))
        while min(map(len, arrivals)) < load.reply_tokens // 4 and not replies.done():
            await asyncio.sleep(0.01)
        start = min(map(len, arrivals))
        await asyncio.gather(replies, stream(port, Load(1, prompt_tokens, 1), []))
        return start

    start = asyncio.run(wave())
    costs = []
    for own in arrivals:
        gaps = [later - earlier for earlier, later in itertools.pairwise(own[start - 1 :])]
        usual = statistics.median(gaps)
        costs.append((sum(gap - usual for gap in gaps if gap > 3 * usual), max(gaps)))
    totals, longest = zip(*costs, strict=True)
    return statistics.median(totals), statistics.median(longest)
