"""Fills a folder with each fuzz target's first inputs, from the files that the tests make."""

import gzip
import json
import pickle
import re
import struct
import sys
import tempfile
from pathlib import Path

import peft
import test_media
import test_quantized_folders
import transformers
from gguf_support import split
from reply_forms import OWN, Model
from sighted import TOKENS, save_sighted
from support import ROOT, random_gpt2, run
from test_data_sets import as_parquet
from test_embeddings import SMALL, save_embedder
from test_many_adapters import write_gguf_adapter
from test_text_grammar import SCHEMAS
from test_vision import write_mmproj
from text_support import FAMILIES, family_tokenizer, save

from families import MIXED, VARIANTS, random_model

STORED = ROOT / "tests/fixtures/version-1"
TINY = {"vocab_size": 27, "hidden_size": 32, "intermediate_size": 32, "head_dim": 8}


def joined(files):
    """As `folder_of` in files.cpp takes them apart."""
    return b"\n@@@@\n".join(f"{name}\n".encode() + contents for name, contents in files.items())


def contents_of(path):
    if path.suffix != ".json":
        return path.read_bytes()
    return json.dumps(json.loads(path.read_text()), separators=(",", ":")).encode()


def packed(folder, pattern="*.*"):
    """The settings come first, where most changes go."""
    paths = sorted(
        folder.rglob(pattern),
        key=lambda it: (it.suffix != ".json", "token" in it.name, "mmproj" not in it.name),
    )
    return joined({it.relative_to(folder): contents_of(it) for it in paths})


def models(work):
    gpt2 = random_gpt2(vocab_size=27, n_embd=8, n_positions=8, n_layer=1)
    dense = [random_model(variant, **TINY) for variant in VARIANTS]
    mixed = [random_model(variant, vocab_size=27) for variant in MIXED]
    for number, model in enumerate([gpt2, *dense, *mixed]):
        model.half().save_pretrained(work / str(number))
        yield "model", packed(work / str(number))
        run("convert", work / str(number), work / "model.gguf", "--type", "q4_0")
        yield "gguf", (work / "model.gguf").read_bytes()
    dense[0].save_pretrained(work / "shards", max_shard_size="20KB")
    yield "model", packed(work / "shards")
    (work / "parts").mkdir()
    split(work / "model.gguf", work / "parts/model", 30)
    yield "model", packed(work / "parts")
    for kind in test_quantized_folders.FORMATS:
        test_quantized_folders.quantized_folder(work / kind, kind, vocab_size=27)
        yield "model", packed(work / kind)


def embedders(work):
    for family in SMALL:
        save_embedder(family, work / f"{family}-base", work / family)
        yield "embedder", packed(work / family)


def towers(work):
    for family in TOKENS:
        model, _ = save_sighted(family, work / family)
        yield "towers", packed(work / family)
        if family == "qwen3_5":
            run("convert", work / family, work / "model.gguf", "--type", "q4_0")
            write_mmproj(model, work / "mmproj-F32.gguf")
            yield "towers", packed(work, "*.gguf")


def whisper(work):
    sizes = {"d_model": 8, "vocab_size": 2000, "max_target_positions": 16}
    for side in ["encoder", "decoder"]:
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 1, f"{side}_ffn_dim": 8}
    ids = {"pad_token_id": 400, "eos_token_id": 400, "decoder_start_token_id": 401}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(**sizes, **ids))
    model.half().save_pretrained(work)
    ids |= {"lang_to_id": {"<|en|>": 402}, "task_to_id": {"translate": 403, "transcribe": 404}}
    ids |= {"no_timestamps_token_id": 406, "suppress_tokens": [1], "is_multilingual": True}
    (work / "generation_config.json").write_text(json.dumps(ids))
    transformers.WhisperFeatureExtractor().save_pretrained(work)
    yield "whisper", packed(save(family_tokenizer("qwen2"), work))


def media(_):
    yield from (("picture", it) for it in test_media.SAVED.values())
    for kind, rate in [("WAV", 16000), ("WAV", 8000), ("FLAC", 44100), ("MP3", 22050)]:
        yield "sound", test_media.recording(test_media.NOISE[:800].reshape(-1, 2), kind, rate)
    yield "sound", test_media.recording(test_media.NOISE[:800], "OGG")


def tokenizers(work):
    for style in FAMILIES:
        tokenizer = family_tokenizer(style)
        (work / style).mkdir()
        folder = save(tokenizer, work / style)
        yield "tokenizer", packed(folder)
        sizes = {**TINY, "vocab_size": tokenizer.get_vocab_size(), "num_hidden_layers": 1}
        random_model("llama3", **sizes).save_pretrained(folder)
        run("convert", folder, work / "model.gguf", "--type", "q4_0")
        yield "gguf", (work / "model.gguf").read_bytes()
    files = {Path(it).name: Path(it).read_bytes() for it in tokenizer.model.save(str(work))}
    yield "tokenizer", joined({**files, "added_tokens.json": b'{"<new>": 5000}'})
    pieces = [["<unk>", 0.0], ["▁", -1.0], ["▁The", -2.0], ["b", -3.0], ["el", -3.0], ["l", -4.0]]
    words = {"[UNK]": 0, "the": 1, "bel": 2, "##l": 3}
    for kind in [
        {
            "model": {"type": "Unigram", "unk_id": 0, "vocab": pieces},
            "normalizer": {"type": "NFKC"},
            "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
        },
        {
            "model": {"type": "WordPiece", "unk_token": "[UNK]", "vocab": words}
            | {"max_input_chars_per_word": 9},
            "normalizer": {"type": "BertNormalizer", "lowercase": True, "clean_text": True},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        },
    ]:
        yield "tokenizer", joined({"tokenizer.json": json.dumps(kind).encode()})


def adapters(work):
    for number, more in enumerate([{}, {"use_dora": True, "rank_pattern": {"q_proj": 2}}]):
        base = random_model("qwen3", **{**TINY, "head_dim": 12})
        model = peft.get_peft_model(base, peft.LoraConfig(r=1, **more))
        model.save_pretrained(work / str(number))
        yield "adapter", packed(work / str(number), "adapter_*")
        if not more:
            write_gguf_adapter(model, work / "lora.gguf", "qwen3")
            yield "adapter", packed(work, "lora.gguf")


def data(_):
    chats = "".join((ROOT / "examples/blacksmith.jsonl").read_text().splitlines(True)[:2])
    for name, text in {
        "a.jsonl": chats,
        "a.json": '[{"text": "a"},\r\n{"instruction": "b", "input": "", "output": "c"}]',
        "b.jsonl": '{"conversations": [{"from": "human", "value": "a"},'
        '{"from": "gpt", "value": "b"}]}',
        "a.csv": 'sep=;\r\nprompt;completion\r\na;"b ""c""\nd"\r\n',
        "a.tsv": "text\tid\na\t1\n",
        "pairs.jsonl": '{"prompt": "a", "chosen": "b", "rejected": "c"}',
        "prompts.jsonl": '{"prompt": [{"role": "user", "content": "a"}], "answer": 1}',
    }.items():
        for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
            yield "records", joined({name: text.encode(encoding)})
    yield "records", joined({"a.jsonl.gz": gzip.compress(chats.encode())})
    yield "records", joined({"a.parquet": as_parquet([*map(json.loads, chats.splitlines())])})

    ids = struct.pack("<12H", *[0, 1] * 6)
    meta = {"vocab_size": 2, "itos": {0: "a", 1: "b"}, "stoi": {"a": 0, "b": 1}}
    yield "tokens", joined({"train.bin": ids, "val.bin": ids, "meta.pkl": pickle.dumps(meta)})
    header = struct.pack("<3i", 20240520, 1, 12).ljust(1024, b"\0")
    yield "tokens", joined({"train.bin": header + ids, "val.bin": header + ids})
    yield "tokens", packed(STORED / "tokens")
    yield "checkpoint", (STORED / "run/checkpoint.ingot").read_bytes()


def replies(work):
    call = ("ring", {"times": 2, "bell": "a\n'é\"", "more": [1.5, {"a": None}, True]})
    for path in (OWN / "replies").glob("*.jinja"):
        model = Model(path, work)
        for text, calls in [("Yes.", []), ("", [call]), ("Well.", [call, call])]:
            if script := model.script("", "Hm.", text, calls):
                yield "reply", f"{path.stem}\n{script}".encode()


def texts(_):
    yield from (("name", it) for it in [b"hf.co/a/b@c:d", b"http://a:1", b"data:a/b;base64,YQ=="])
    yield from (("template", it.read_bytes()) for it in OWN.rglob("*.jinja"))
    for source in ["tests/text/chat_test.cpp", "tests/oracle/test_text_chat.py"]:
        found = re.findall(r"\{[{%].*[%}]\}", (ROOT / source).read_text())
        yield from (("template", it.encode()) for it in found)
    found = re.findall(r"root ::= .*", (ROOT / "tests/text/grammar_test.cpp").read_text())
    yield from (("gbnf", it.rpartition(')"')[0].encode()) for it in found if ')"' in it)
    yield "gbnf", 'root ::= a (", " a){0,4} <[7]>?\na ::= [a-zé\\x41]+ | "(" [^()]* ")"'.encode()
    yield from (("schema", json.dumps(schema).encode()) for schema, _ in SCHEMAS)

    tool = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
    chat = {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}]}
    for body in [
        {"prompt": ["a", "b"], "n": 2, "stop": ["c"], "logprobs": 2, "top_p": 0.5, "seed": 1},
        {**chat, "tools": [tool], "tool_choice": "required", "stream": True, "max_tokens": 5},
        {**chat, "response_format": {"type": "json_schema", "json_schema": {"schema": {}}}},
        {"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1},
        {"tokens": [1, 2]},
        {"input": [[1, 2], [3]], "encoding_format": "base64"},
        {**chat, "system": "Be brief.", "tools": [{"name": "f", "input_schema": {}}]},
        {"instructions": "Be brief.", "input": [{"role": "user", "content": "Hello"}]},
    ]:
        yield "request", json.dumps(body).encode()
    yield "request", b'Yes.<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>'


for make in [models, embedders, towers, whisper, media, tokenizers, adapters, data, replies, texts]:
    with tempfile.TemporaryDirectory() as scratch:
        for number, (target, contents) in enumerate(make(Path(scratch))):
            Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
            Path(sys.argv[1], target, f"{make.__name__}-{number}").write_bytes(contents)
