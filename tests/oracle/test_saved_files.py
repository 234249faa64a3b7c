"""Files as people save them, things that are not the file at all, and files over the limits."""

import json
import pickle
import resource
import shutil
import struct
import subprocess
import time

import pytest
import torch
from serving import save_chat_model
from support import ROOT, command, error_of, run, run_json

FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "notepad's unicode": lambda text: b"\xff\xfe" + text.replace("\n", "\r\n").encode("utf-16-le"),
    "big-endian": lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
}
# These change a text, and must not change a description.
LAYOUTS = {
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modèle à essai")
    save_chat_model(folder)
    return folder


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


@pytest.mark.parametrize("form", FORMS)
def test_a_text_gives_the_clean_file_s_tokens_and_loss(form, model, tmp_path):
    # Over several of the megabytes that are decoded at a time, with pairs of UTF-16 across them.
    long = "a🔔\né\n" * 500_001
    short = "The bell 🔔 rang.\n\nÉlan, twice.\n"

    def results(name, save):
        (tmp_path / f"{name} long.txt").write_bytes(save(long))
        (tmp_path / f"{name} short.txt").write_bytes(save(short))
        run("prepare", "--data", tmp_path / f"{name} long.txt", "--out", tmp_path / name)
        scores = run_json(
            "eval", model, "--data", tmp_path / f"{name} short.txt", "--device", "cpu"
        )
        return (tmp_path / name / "shard-00000.tokens").read_bytes(), scores

    assert results("sauvé", FORMS[form]) == results("clean", str.encode)


@pytest.mark.parametrize("form", FORMS | LAYOUTS)
def test_descriptions_and_examples_give_the_clean_files_result(form, model, copy, tmp_path):
    save = (FORMS | LAYOUTS)[form]
    for path in [*copy.glob("*.json"), *(copy.glob("*.jinja") if form in FORMS else [])]:
        path.write_bytes(save(path.read_text()))
    examples = ROOT / "examples/blacksmith.jsonl"
    (tmp_path / "examples.jsonl").write_bytes(save(examples.read_text()))

    def loss(base, data, out):
        flags = ["--steps", 2, "--device", "cpu", "--out", tmp_path / out]
        return run_json("train", "--from", base, "--data", data, *flags)["train_loss"]

    assert loss(copy, tmp_path / "examples.jsonl", "saved") == loss(model, examples, "clean")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("café\r\n".encode("cp1252"), "not UTF-8: it has the byte 0xE9 at offset 3"),
        ("bell".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("bell".encode("utf-32"), "UTF-32"),
        ("bell".encode("utf-16")[:-1], "ends within a character"),
        ("\udc00bell".encode("utf-16", "surrogatepass"), "half a character"),
    ],
)
def test_an_ambiguous_text_is_explained(contents, cause, model, tmp_path):
    path = tmp_path / "text.txt"
    path.write_bytes(contents)
    assert cause in error_of("eval", model, "--data", path)
    assert cause in error_of("prepare", "--data", path, "--out", tmp_path / "tokens")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "model.gguf"])
def test_what_stands_in_a_file_s_place_is_named(name, copy, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"weight": Trap()}, tmp_path / "archive")
    impostors = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>\n<title>403 Forbidden</title>", "is a web page"),
        (pickle.dumps(Trap()), "is a Python pickle"),
        (pickle.dumps(Trap(), 2), "is a Python pickle"),
        ((tmp_path / "archive").read_bytes(), "is a Python pickle"),
    ]
    for contents, cause in impostors:
        (copy / name).write_bytes(contents)
        error = error_of("run", copy / name if name.endswith(".gguf") else copy, "--device", "cpu")
        assert name in error
        assert cause in error
    assert not (tmp_path / "sprung").exists()


def test_a_folder_with_only_pickled_weights_is_explained(copy):
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    assert "pytorch_model.bin is a Python pickle" in error_of("run", copy, "--device", "cpu")


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def gguf(tensor_count, key_count, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensor_count, key_count) + rest


def tensor_of(shape):
    return json.dumps({"a": {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}}).encode()


LOOPS = b"{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
DOUBLING = b"{% set n = namespace(s='a') %}{% for a in range(99) %}{% set n.s = n.s + n.s %}"
OVER_LIMITS = [
    ("model.safetensors", lambda: safetensors(b"[" * 90_000_000), "nested over 64"),
    ("model.safetensors", lambda: safetensors(b"[" + b"0," * 45_000_000), "over 4194304 values"),
    ("model.safetensors", lambda: struct.pack("<Q", 1 << 62), "not a safetensors file"),
    ("model.safetensors", lambda: safetensors(tensor_of([1 << 40] * 2)), "whole number from"),
    ("model.safetensors", lambda: safetensors(tensor_of([1] * 33)), "33 dimensions"),
    ("config.json", lambda: b" " * (101 << 20), "the limit is 100"),
    ("config.json", lambda: b'{"model_type": "gpt2", "n_layer": 1000000}', "n_layer"),
    (
        "tokenizer.json",
        lambda: b'{"model": {"merges": [], "vocab": {"a": 2000000000}}}',
        "vocab.a",
    ),
    ("model.gguf", lambda: gguf(1 << 60, 0), "the number of tensors"),
    (
        "model.gguf",
        lambda: gguf(0, 1, struct.pack("<QcIIQ", 1, b"k", 9, 8, 1 << 60)),
        "length of k",
    ),
    ("chat_template.jinja", lambda: LOOPS, "steps"),
    ("chat_template.jinja", lambda: DOUBLING + b"{% endfor %}", "64"),
    ("chat_template.jinja", lambda: b"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deep"),
    ("chat_template.jinja", lambda: b"{{" + b"(" * 100_000 + b")" * 100_000 + b"}}", "deep"),
    ("grammar", lambda: b'root ::= (("a"{99999}){99999}){99999}', "steps"),
    ("grammar", lambda: b"root ::= " + b"(" * 100_000, "deep"),
    ("json-schema", lambda: b'{"items":' * 100_000, "deep"),
    ("checkpoint.ingot", lambda: safetensors(b"{" * 90_000_000), "nested over 64"),
]


@pytest.mark.measures_memory
@pytest.mark.parametrize(("name", "make", "cause"), OVER_LIMITS)
def test_input_over_a_limit_is_refused_within_a_second_and_a_gibibyte(
    name, make, cause, copy, small_run
):
    path = copy / name
    path.write_bytes(make())
    arguments = {
        "model.gguf": ["run", path],
        "chat_template.jinja": ["chat", copy],
        "grammar": ["run", copy, "--grammar", path],
        "json-schema": ["run", copy, "--json-schema", path],
        "checkpoint.ingot": [*small_run, "--out", copy, "--resume"],
    }.get(name, ["run", copy])

    # The processor's time, as other tests may keep the clock's from it.
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    began = time.monotonic()
    result = subprocess.run(
        command(*arguments, "--device", "cpu", "--threads", 1),
        input="Hello\n",
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    path.unlink()
    assert result.returncode == 1
    assert cause in result.stderr
    assert min(time.monotonic() - began, sum(after[:2]) - sum(before[:2])) < 1
