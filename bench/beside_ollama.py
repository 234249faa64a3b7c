"""Times prefill and decoding of Ingot and of Ollama on the CPU, on the same random weights."""

import argparse
import json
import os
import random
import socket
import statistics
import string
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
from shapes import CONFIGS, random_gguf
from support import ingot, print_table


def with_vocabulary(source: Path, size: int) -> Path:
    """Ollama takes only text. In this copy, each letter is a token."""
    path = source.with_suffix(".words.gguf")
    if path.exists():
        return path
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(path, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture", "tokenizer.")):
            writer.add_key_value(key, field.contents(), field.types[0])
    letters = [*string.ascii_lowercase, "0", "1", "01"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([*letters, *(f"w{it}" for it in range(len(letters), size))])
    writer.add_token_types([gguf.TokenType.NORMAL] * size)
    writer.add_token_merges(["0 1"])
    writer.add_add_bos_token(False)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


class Ollama:
    """A server on the loopback address, with a home of its own."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._address = probe.getsockname()
        self._host = f"127.0.0.1:{self._address[1]}"
        self._folder = folder
        self._options = options
        self._environment = os.environ | {
            "HOME": str(folder),
            "OLLAMA_MODELS": str(folder / "ollama"),
            "OLLAMA_HOST": self._host,
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_FLASH_ATTENTION": str(options.flash_attention),
        }

    @contextmanager
    def serving(self) -> Iterator[None]:
        with (self._folder / "ollama.log").open("w") as log:
            line = [self._options.program, "serve"]
            server = subprocess.Popen(line, env=self._environment, stdout=log, stderr=log)
        try:
            while server.poll() is None and not self._listens():
                time.sleep(0.1)
            yield
        finally:
            server.terminate()
            server.wait()

    def _listens(self) -> bool:
        with socket.socket() as client:
            return client.connect_ex(self._address) == 0

    def _post(self, route: str, body: dict[str, Any]) -> Any:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self._host}/api/{route}", json.dumps(body).encode()) as reply:
            return json.load(reply)

    def add(self, name: str, file: Path) -> None:
        def run(*arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
            line = [self._options.program, *arguments]
            return subprocess.run(line, env=self._environment, capture_output=True, check=False)

        if run("show", name).returncode != 0:
            recipe = self._folder / "Modelfile"
            recipe.write_text(f"FROM {file.resolve()}\n")
            run("create", name, "-f", recipe).check_returncode()

    def rate(self, name: str, key: str, prompt: int, reply: int) -> float:
        """By its own clock. No two prompts start alike, so none is cached."""
        settings = {"num_predict": reply, "num_thread": self._options.threads, "num_ctx": 2048}
        # It gives up on a greedy reply that repeats one token, as those of random weights do.
        settings |= {"num_batch": 512, "top_k": 4, "repeat_penalty": 1}
        text = "".join(random.choices(string.ascii_lowercase, k=prompt))
        request = {"model": name, "prompt": text, "raw": True, "stream": False}
        report = self._post("generate", request | {"options": settings})
        assert (report["prompt_eval_count"], report["eval_count"]) == (prompt, reply), report
        return float(1e9 * report[f"{key}_count"] / report[f"{key}_duration"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="Ollama's")
    parser.add_argument("--models", default="qwen3-30b-a3b-twelfth,qwen3.5-0.8b,lfm2-1.2b")
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--reply", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--flash-attention", type=int, default=0, help="for Ollama, 0 or 1")
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options = parser.parse_args()

    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).resolve()
        peer = Ollama(folder, options)
        for model in options.models.split(","):
            file = random_gguf(folder, model, "q4_k_m")
            with peer.serving():
                peer.add(model, with_vocabulary(file, CONFIGS[model]["vocab_size"]))
                peer.rate(model, "eval", 8, 8)
                theirs = [
                    statistics.median(peer.rate(model, *work) for _ in range(options.repeats))
                    for work in (("prompt_eval", options.prompt, 1), ("eval", 8, options.reply))
                ]
            flags = ["--device", "cpu", "--cache", "f16", "--threads", options.threads]
            flags += ["--repeats", options.repeats, "-p", options.prompt, "-n", options.reply]
            report = ingot("bench", "decode", file, *flags)
            ours = [report[f"{key}_tokens_per_second"] for key in ("prefill", "decode")]
            pairs = zip(ours, theirs, strict=True)
            rows.append([model, *(f"{a:,.1f} / {b:,.1f} = {a / b:.2f}" for a, b in pairs)])
            print(*rows[-1], file=sys.stderr)
    print("tokens/s: Ingot / Ollama")
    print_table(["model", f"prefill of {options.prompt}", f"decoding {options.reply}"], rows)


if __name__ == "__main__":
    main()
