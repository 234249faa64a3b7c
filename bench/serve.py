"""Times one stream from `ingot serve` and many at once, as their clients see them."""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from shapes import CONFIGS, random_folder
from support import BIN_DIR, print_table


async def stream(port: int, options: argparse.Namespace) -> int:
    """The tokens of one reply to a new prompt."""
    prompt = random.choices(range(1000, 30000), k=options.prompt_tokens)
    settings = {"max_tokens": options.tokens, "temperature": 0, "ignore_eos": True, "stream": True}
    body = json.dumps({"prompt": prompt, "stream_options": {"include_usage": True}, **settings})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nConnection: close"
    writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    events = (await reader.read()).decode().split("data: ")
    writer.close()
    return int(json.loads(events[-2])["usage"]["completion_tokens"])


async def rate(port: int, count: int, options: argparse.Namespace) -> float:
    rates = []
    # The first two warm up, and capture the steps.
    for _ in range(2 + options.repeats):
        start = time.perf_counter()
        tokens = await asyncio.gather(*(stream(port, options) for _ in range(count)))
        rates.append(sum(tokens) / (time.perf_counter() - start))
    return statistics.median(rates[2:])


def measure(model: Path, device: str, options: argparse.Namespace) -> list[str]:
    flags = ["--device", device, "--port", "0", "--sequences", str(options.streams), "--json"]
    with subprocess.Popen(
        [BIN_DIR / "ingot", "serve", model, *flags], stdout=subprocess.PIPE
    ) as server:
        assert server.stdout
        try:
            port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
            one, many = (asyncio.run(rate(port, count, options)) for count in (1, options.streams))
        finally:
            server.terminate()
    return [f"{one:,.0f}", f"{many:,.0f}", f"{many / one:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="cuda")
    parser.add_argument("--models", default=",".join(CONFIGS))
    parser.add_argument("--streams", type=int, default=32)
    parser.add_argument("--prompt-tokens", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options = parser.parse_args()

    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        for model in options.models.split(","):
            path = random_folder(options.folder or Path(temporary), model)
            rows += [[model, it, *measure(path, it, options)] for it in options.devices.split(",")]
    print_table(["model", "device", "one, tokens/s", f"{options.streams} at once", "ratio"], rows)


if __name__ == "__main__":
    main()
