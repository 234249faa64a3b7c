"""`ingot prepare` against Hugging Face's tokenizers, and training on token files."""

import json
import pickle
import random
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from support import command, edit_json, error_of, run, run_json
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

END = "<|endoftext|>"
SHAPE = ["--layers", 1, "--heads", 2, "--width", 32, "--context", 16, "--batch", 4]


def stored_ids(folder: Path) -> list[int]:
    """Reads the format as docs/data.md gives it."""
    manifest = json.loads((folder / "tokens.json").read_text())
    shards = sorted(folder.glob("shard-*.tokens"))
    ids = np.concatenate([np.fromfile(path, f"<u{manifest['id_bytes']}") for path in shards])
    assert len(ids) == manifest["tokens"]
    return list(ids.tolist())


def awkward_text(prose: Path, word_count: int) -> str:
    odd = [END, "\n\n\n", "   ", "\r\n", "\u3000", "\xa0", "'s", "1234567", "日本語", "🙂", "é"]
    words = prose.read_text().split()[:400] + 20 * odd
    generator = random.Random(word_count)
    return "".join(
        word + generator.choice(["", " ", " ", "\n"])
        for word in generator.choices(words, k=word_count)
    )


def learn_with_hugging_face(texts: list[str], size: int, prefix_space: bool = False) -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def training(data: Path, out: Path, *flags: object) -> list[object]:
    return ["train", "--data", data, "--out", out, "--device", "cpu", *SHAPE, "--steps", 6, *flags]


def trained_weights(data: Path, out: Path, *flags: object) -> bytes:
    run(*training(data, out, *flags))
    return (out / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def prepared(prose: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("prepared")
    run("prepare", "--data", prose, "--out", folder, "--shard-tokens", 1024)
    return folder


def test_the_ids_are_those_of_each_file_whole(prose: Path, tmp_path: Path) -> None:
    texts = {"a.txt": awkward_text(prose, 200_000), "b/empty": "", "b/short.md": "No more."}
    for name, text in {**texts, ".hidden/notes": "skipped"}.items():
        (tmp_path / "texts" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "texts" / name).write_bytes(text.encode())
    # A prefix space and a leading token must come once in a file, not once in each part of it.
    tokenizer = learn_with_hugging_face([prose.read_text()], 600, prefix_space=True)
    tokenizer.post_processor = processors.TemplateProcessing(f"{END} $A", special_tokens=[(END, 0)])
    (tmp_path / "tokenizer").mkdir()
    tokenizer.save(str(tmp_path / "tokenizer/tokenizer.json"))

    out = tmp_path / "texts/out"
    flags = ["--tokenizer", tmp_path / "tokenizer", "--separator", END, "--shard-tokens", 100_000]
    result = run_json("prepare", "--data", tmp_path / "texts", "--out", out, *flags)
    assert result["files"] == 3
    assert result["shards"] > 2
    plain = [text.replace("\r\n", "\n") for text in texts.values()]
    expected = [each for text in plain for each in [*tokenizer.encode(text).ids, 0]]
    assert stored_ids(out) == expected


def test_a_learnt_vocabulary_is_the_one_hugging_face_learns(prose: Path, tmp_path: Path) -> None:
    text = prose.read_text() + awkward_text(prose, 5000) + " aaaaaaa" * 9
    (tmp_path / "text").write_bytes(text.encode())
    run("prepare", "--data", tmp_path / "text", "--out", tmp_path / "out", "--vocabulary", 1200)

    text = text.replace("\r\n", "\n")
    learnt = json.loads((tmp_path / "out/tokenizer.json").read_text())["model"]
    expected = json.loads(learn_with_hugging_face(text.split(END), 1200).to_str())["model"]
    assert learnt["merges"] == expected["merges"]
    assert learnt["vocab"] == expected["vocab"]
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert stored_ids(tmp_path / "out") == loaded.encode(text)
    assert loaded.decode(stored_ids(tmp_path / "out")) == text


def test_the_same_ids_train_alike_in_every_format(
    prose: Path, prepared: Path, tmp_path: Path
) -> None:
    text = prose.read_text()
    characters = sorted(set(text))
    stoi = {character: index for index, character in enumerate(characters)}
    ids = np.array([stoi[character] for character in text])
    split = len(ids) * 9 // 10
    expected = trained_weights(prepared, tmp_path / "expected")

    nanogpt = tmp_path / "nanogpt"
    nanogpt.mkdir()
    ids[:split].astype(np.uint16).tofile(nanogpt / "train.bin")
    ids[split:].astype(np.uint16).tofile(nanogpt / "val.bin")
    assert "--tokenizer" in error_of(*training(nanogpt, tmp_path / "run"))
    meta = {"vocab_size": len(characters), "itos": dict(enumerate(characters)), "stoi": stoi}
    (nanogpt / "meta.pkl").write_bytes(pickle.dumps(meta))
    assert trained_weights(nanogpt, tmp_path / "run") == expected
    assert AutoTokenizer.from_pretrained(tmp_path / "run").encode(text) == ids.tolist()

    for magic, version, dtype in [(20240520, 1, np.uint16), (20240801, 7, np.uint32)]:
        llmc = tmp_path / str(magic)
        llmc.mkdir()
        parts = {"train_001": ids[:999], "train_002": ids[999:split], "val_000": ids[split:]}
        for name, part in parts.items():
            header = np.array([magic, version, len(part)] + 253 * [0], np.int32)
            (llmc / f"web_{name}.bin").write_bytes(header.tobytes() + part.astype(dtype).tobytes())
        assert trained_weights(llmc, llmc / "run", "--tokenizer", prepared) == expected

    cut = llmc / "web_train_001.bin"
    cut.write_bytes(cut.read_bytes()[:-4])
    assert "web_train_001.bin is damaged" in error_of(*training(llmc, tmp_path / "cut"))


def test_bad_input_is_named_and_leaves_the_old_data(prose: Path, tmp_path: Path) -> None:
    out = tmp_path / "out"
    run("prepare", "--data", prose, "--out", out)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert "--overwrite" in error_of("prepare", "--data", prose, "--out", out)

    latin = tmp_path / "latin.txt"
    latin.write_bytes(b"word " * 1_000_000 + b"caf\xe9 ")
    again = ["prepare", "--data", latin, "--out", out, "--overwrite", "--threads", 1]
    for flags in [[], ["--vocabulary", 300], ["--tokenizer", out]]:
        error = error_of(*again, *flags)
        assert "latin.txt is not UTF-8: it has the byte 0xE9 at offset 5000003" in error
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before

    assert "ingot prepare" in error_of(*training(tmp_path, tmp_path / "run"))
    run("prepare", "--data", prose, "--out", tmp_path / "other", "--vocabulary", 300)
    mismatched = training(out, tmp_path / "run", "--tokenizer", tmp_path / "other")
    assert "another tokenizer" in error_of(*mismatched)
    (out / "shard-00000.tokens").write_bytes(before["shard-00000.tokens"][:-2])
    assert "shard-00000.tokens is damaged" in error_of(*training(out, tmp_path / "run"))
    edit_json(out / "tokens.json", ingot_tokens_version=2)
    assert "reads format 1" in error_of(*training(out, tmp_path / "run"))


def peak_heap_kib(*arguments: object) -> int:
    """Anonymous memory, which leaves out the pages of mapped files: the system can drop those."""
    peak = 0
    with subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon:"):
                    peak = max(peak, int(line.split()[1]))
            time.sleep(0.002)
    assert process.returncode == 0
    return peak


@pytest.mark.measures_memory
def test_the_heap_does_not_grow_with_the_data(prose: Path, tmp_path: Path) -> None:
    run("prepare", "--data", prose, "--out", tmp_path / "tokenizer", "--vocabulary", 300)

    def peaks(megabytes: int) -> tuple[int, int]:
        text, out = tmp_path / f"{megabytes}.txt", tmp_path / str(megabytes)
        text.write_bytes(prose.read_bytes() * (megabytes * 10**6 // prose.stat().st_size))
        flags = ["--tokenizer", tmp_path / "tokenizer", "--threads", 2]
        return (
            peak_heap_kib("prepare", "--data", text, "--out", out, *flags),
            peak_heap_kib(*training(out, out / "run", "--steps", 100, "--eval-tokens", 1000)),
        )

    for small, large in zip(peaks(20), peaks(80), strict=True):
        assert 0 < large < 1.2 * small
