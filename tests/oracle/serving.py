"""Starts `ingot serve`, and makes a small chat model for it."""

import json
import signal
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anthropic
import openai
import torch
from support import BIN_DIR, ROOT
from tokenizers import ByteLevelBPETokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

CONTEXT = 512
# Straight to the server, whatever proxy the environment names.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

CHAT_ROUTES = ["chat/completions", "responses", "messages"]


def chat_body(route: str, text: str, **fields: object) -> dict[str, object]:
    """One question, in a form that the route takes."""
    messages = [{"role": "user", "content": text}]
    return {"input" if route == "responses" else "messages": messages, **fields}


@dataclass
class Served:
    url: str
    name: str
    process: subprocess.Popen[bytes]

    def client(self, key: str = "none") -> openai.OpenAI:
        http = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=key, max_retries=0, http_client=http
        )

    def anthropic_client(self, key: str = "none") -> anthropic.Anthropic:
        http = anthropic.DefaultHttpxClient(trust_env=False)
        return anthropic.Anthropic(base_url=self.url, api_key=key, max_retries=0, http_client=http)

    def send(self, path: str, body: bytes | None = None, **headers: str) -> tuple[int, Any]:
        try:
            response = DIRECT.open(urllib.request.Request(self.url + path, body, headers))
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response)

    def wait_for(self, running: int, waiting: int = 0) -> Any:
        deadline = time.monotonic() + 60
        while True:
            health = self.send("/health")[1]
            if (health["running"], health["waiting"]) == (running, waiting):
                return health
            assert time.monotonic() < deadline, health
            time.sleep(0.01)

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * 4096


@contextmanager
def serve(
    model: Path,
    *flags: object,
    device: str = "cpu",
    program: Path = BIN_DIR / "ingot",
    env: Mapping[str, str] | None = None,
) -> Iterator[Served]:
    line = [program, "serve", model, "--port", 0, "--device", device, "--dtype", "f32", "--json"]
    with subprocess.Popen([*map(str, [*line, *flags])], stdout=subprocess.PIPE, env=env) as process:
        assert process.stdout
        try:
            report = json.loads(process.stdout.readline())
            served = Served(report["url"], report["model"], process)
            yield served
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


def save_chat_model(folder: Path, context: int = CONTEXT) -> Any:
    """Random weights, with a tokenizer and a template that has tool calls."""
    learner = ByteLevelBPETokenizer()
    text = (ROOT / "LICENSE").read_text()
    special = ["<|open|>", "<|close|>"]
    learner.train_from_iterator([text], vocab_size=400, special_tokens=special, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=learner._tokenizer, eos_token="<|close|>")
    tokenizer.chat_template = (Path(__file__).parent / "templates/tagged.jinja").read_text()
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    tokens = {"vocab_size": 400, "max_position_embeddings": context, "eos_token_id": 1}
    model = LlamaForCausalLM(LlamaConfig(**sizes, **heads, **tokens, initializer_range=0.2))
    model.save_pretrained(folder)
    return model.eval(), tokenizer
