"""Fills a folder with each fuzz target's first inputs, from the files that the tests make."""

import json
import pickle
import re
import struct
import sys
import tempfile
from pathlib import Path

import peft
from support import ROOT, random_gpt2, run
from test_text_grammar import SCHEMAS
from text_support import FAMILIES, family_tokenizer, save

from families import VARIANTS, random_model

STORED = ROOT / "tests/fixtures/version-1"
TINY = {"vocab_size": 27, "hidden_size": 32, "intermediate_size": 32, "head_dim": 8}


def joined(*parts):
    """As `folder_of` in targets.cpp takes them apart."""
    return b"\n@@@@\n".join(it.read_bytes() if isinstance(it, Path) else it for it in parts)


def compact(path):
    return json.dumps(json.loads(path.read_text()), separators=(",", ":")).encode()


def models(work):
    gpt2 = random_gpt2(vocab_size=27, n_embd=8, n_positions=8, n_layer=1)
    for model in [gpt2, *(random_model(variant, **TINY) for variant in VARIANTS)]:
        model.half().save_pretrained(work)
        config, weights = work / "config.json", work / "model.safetensors"
        yield "model", joined(config, work / "generation_config.json", weights)
        run("convert", work, work / "model.gguf", "--type", "q4_0")
        yield "gguf", joined(work / "model.gguf")
    index = {"weight_map": {"model.embed_tokens.weight": "shard.safetensors"}}
    yield "model", joined(config, b"", b"", json.dumps(index).encode(), weights)


def tokenizers(work):
    for style in FAMILIES:
        tokenizer = family_tokenizer(style)
        (work / style).mkdir()
        folder = save(tokenizer, work / style)
        yield (
            "tokenizer",
            joined(compact(folder / "tokenizer.json"), folder / "tokenizer_config.json"),
        )
        sizes = {**TINY, "vocab_size": tokenizer.get_vocab_size(), "num_hidden_layers": 1}
        random_model("llama3", **sizes).save_pretrained(folder)
        run("convert", folder, work / "model.gguf", "--type", "q4_0")
        yield "gguf", joined(work / "model.gguf")
    vocabulary, merges = map(Path, tokenizer.model.save(str(work)))
    yield "tokenizer", joined(b"", b"", vocabulary, merges, b'{"<new>": 5000}')


def adapter(work):
    base = random_model("qwen3", **{**TINY, "head_dim": 12})
    peft.get_peft_model(base, peft.LoraConfig(r=1)).save_pretrained(work / "adapter")
    yield "adapter", joined(*sorted((work / "adapter").glob("adapter_*")))


def data(_):
    examples = "".join((ROOT / "examples/blacksmith.jsonl").read_text().splitlines(True)[:2])
    for text in [examples, '[{"text": "a"},\r\n{"prompt": "b", "completion": "c"}]']:
        yield from (("data", text.encode(it)) for it in ["utf-8", "utf-8-sig", "utf-16"])
    ids = struct.pack("<12H", *[0, 1] * 6)
    meta = {"vocab_size": 2, "itos": {0: "a", 1: "b"}, "stoi": {"a": 0, "b": 1}}
    yield "data", joined(b"", ids, ids, pickle.dumps(meta))
    header = struct.pack("<3i", 20240520, 1, 12).ljust(1024, b"\0")
    yield "data", joined(b"", header + ids, header + ids)
    names = ["tokens.json", "shard-00000.tokens", "tokenizer.json"]
    yield "data", joined(b"", b"", b"", b"", *(STORED / "tokens" / name for name in names))
    yield "checkpoint", joined(STORED / "run/checkpoint.ingot")


def texts(_):
    yield from (
        ("template", joined(it)) for it in (ROOT / "tests/oracle/templates").rglob("*.jinja")
    )
    for source in ["tests/text/chat_test.cpp", "tests/oracle/test_text_chat.py"]:
        found = re.findall(r"\{[{%].*[%}]\}", (ROOT / source).read_text())
        yield from (("template", it.encode()) for it in found)
    found = re.findall(r"root ::= .*", (ROOT / "tests/text/grammar_test.cpp").read_text())
    yield from (("gbnf", it.rpartition(')"')[0].encode()) for it in found)
    yield "gbnf", 'root ::= a (", " a){0,4} <[7]>?\na ::= [a-zé\\x41]+ | "(" [^()]* ")"'.encode()
    yield from (("schema", json.dumps(schema).encode()) for schema, _ in SCHEMAS)

    tool = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
    chat = {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}]}
    for body in [
        {"prompt": ["a", "b"], "n": 2, "stop": ["c"], "logprobs": 2, "top_p": 0.5, "seed": 1},
        {**chat, "tools": [tool], "tool_choice": "required", "stream": True, "max_tokens": 5},
        {**chat, "response_format": {"type": "json_schema", "json_schema": {"schema": {}}}},
        {"input": [[1, 2], [3]], "encoding_format": "base64"},
        {**chat, "system": "Be brief.", "tools": [{"name": "f", "input_schema": {}}]},
        {"instructions": "Be brief.", "input": [{"role": "user", "content": "Hello"}]},
    ]:
        yield "request", json.dumps(body).encode()
    yield "request", b'Yes.<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>'


for make in [models, tokenizers, adapter, data, texts]:
    with tempfile.TemporaryDirectory() as scratch:
        for number, (target, contents) in enumerate(make(Path(scratch))):
            Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
            Path(sys.argv[1], target, f"{make.__name__}-{number}").write_bytes(contents)
