"""Tokenizers against the tokenizers package, and their GGUF form against llama.cpp."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import gguf
import pytest
from huggingface_hub import hf_hub_download
from support import run_json
from text_support import (
    AWKWARD_PIECES,
    FAMILIES,
    PLAIN_PIECES,
    SMOLLM,
    RefusedError,
    ask,
    family_json,
    family_tokenizer,
    random_texts,
    save,
)
from tokenizers import AddedToken, Regex, Tokenizer, normalizers
from tokenizers import pre_tokenizers as splitters
from transformers import AutoTokenizer

TEXTS = random_texts(PLAIN_PIECES + AWKWARD_PIECES)


def check(model: object, expected: Any, texts: list[str] = TEXTS) -> int:
    """Returns the most parts that a text was cut into."""
    results = ask("tokenize", model=model, texts=texts)
    for text, result in zip(texts, results, strict=True):
        assert result["ids"] == result["by_parts"] == expected.encode(text).ids, repr(text)
        assert result["bare"] == expected.encode(text, add_special_tokens=False).ids
        assert result["decoded"] == expected.decode(result["bare"], skip_special_tokens=False)
    return max(int(result["part_count"]) for result in results)


@pytest.mark.parametrize("style", FAMILIES)
def test_each_family_from_a_folder_through_gguf_and_back(style: str, tmp_path: Path) -> None:
    expected = family_tokenizer(style)
    assert check(save(expected, tmp_path, chat_template="{{ bos_token }}é"), expected) > 5

    file, folder = tmp_path / "model.gguf", tmp_path / "again"
    size = ask("convert", model=tmp_path, out=file)
    assert len(gguf.GGUFReader(file).fields["tokenizer.ggml.tokens"].data) == size + 7
    check(file, expected)
    assert ask("render", model=file, messages=[]) == "<s>é"

    assert ask("convert", model=file, out=folder) == size
    check(folder, expected)
    saved = AutoTokenizer.from_pretrained(folder)
    assert saved(TEXTS)["input_ids"] == [expected.encode(text).ids for text in TEXTS]
    assert saved.apply_chat_template([{"role": "user", "content": ""}], tokenize=False) == "<s>é"


@pytest.mark.skipif(not shutil.which("llama-tokenize"), reason="needs llama.cpp")
@pytest.mark.parametrize("style", FAMILIES)
def test_llama_cpp_gives_the_same_ids(style: str, tmp_path: Path) -> None:
    expected = family_tokenizer(style)
    file = tmp_path / "model.gguf"
    ask("convert", model=save(expected, tmp_path), out=file)
    # llama.cpp puts a space after every added token, which Mistral's tokenizer does not.
    pieces = PLAIN_PIECES[:-4] if style == "mistral" else PLAIN_PIECES
    text = "A" + "".join(random_texts([*pieces, "zebra"], 100)) + "."
    flags = ["--stdin", "--ids", "--no-escape", "--log-disable"]
    output = subprocess.check_output(["llama-tokenize", "-m", file, *flags], input=text.encode())
    assert json.loads(output) == expected.encode(text).ids


def write_gguf(path: Path, tokens: list[str], **keys: Any) -> Path:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(tokens)
    for key, value in keys.items():
        getattr(writer, f"add_{key}")(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_merges_are_derived_from_scores(tmp_path: Path) -> None:
    expected = family_tokenizer("llama2")
    tokens = [expected.id_to_token(index) for index in range(expected.get_vocab_size())]
    file = write_gguf(
        tmp_path / "model.gguf",
        tokens,
        tokenizer_model="llama",
        token_scores=[-float(index) for index in range(len(tokens))],
        token_types=[2, 3, 3] + [6] * 256 + [1] * (len(tokens) - 260) + [4],
        bos_token_id=1,
    )
    check(file, expected)


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"tokenizer_model": "bert"}, "bert"),
        ({"tokenizer_model": "gpt2", "tokenizer_pre": "viking"}, "viking"),
        ({"tokenizer_model": "llama", "token_types": [1]}, "token_type"),
        ({"tokenizer_model": "llama", "token_scores": [0.0]}, "scores"),
        ({"tokenizer_model": "llama", "token_scores": [0.0] * 2, "bos_token_id": 2}, "bos_token"),
    ],
)
def test_a_bad_gguf_vocabulary_is_refused_by_name(
    keys: dict[str, Any], name: str, tmp_path: Path
) -> None:
    with pytest.raises(RefusedError, match=name):
        ask("tokenize", model=write_gguf(tmp_path / "model.gguf", ["a", "b"], **keys), texts=[])


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
PARTS = [
    *(("normalizer", step()) for step in (normalizers.NFKC, normalizers.NFD, normalizers.NFKD)),
    ("normalizer", normalizers.Lowercase()),
    ("normalizer", normalizers.Replace(Regex(r"\s{2,}"), " ")),
    ("pre_tokenizer", splitters.Metaspace()),
    ("pre_tokenizer", splitters.Metaspace(prepend_scheme="never", split=False)),
    ("pre_tokenizer", splitters.Digits()),
    ("pre_tokenizer", splitters.Split(".", "removed")),
    *(
        ("pre_tokenizer", splitters.Split(Regex("[ehr0]"), behavior, invert))
        for behavior in BEHAVIORS
        for invert in (False, True)
    ),
]


@pytest.mark.parametrize(("name", "part"), PARTS, ids=str)
def test_other_steps_with_every_kind_of_added_token(name: str, part: Any, tmp_path: Path) -> None:
    tokenizer = family_tokenizer("mistral")
    setattr(tokenizer, name, part)
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("alone", single_word=True, normalized=False),
            AddedToken("Folded", normalized=True),
        ]
    )
    results = ask("tokenize", model=save(tokenizer, tmp_path), texts=TEXTS)
    for text, result in zip(TEXTS, results, strict=True):
        assert result["ids"] == result["by_parts"] == tokenizer.encode(text).ids, repr(text)
    with pytest.raises(RefusedError, match="GGUF cannot express"):
        ask("convert", model=tmp_path, out=tmp_path / "model.gguf")


@pytest.mark.parametrize("fuses", [False, True])
def test_unknown_characters_without_byte_fallback(fuses: bool, tmp_path: Path) -> None:
    saved = json.loads(family_json("llama2"))
    saved["model"].update(byte_fallback=False, fuse_unk=fuses)
    tokenizer = Tokenizer.from_str(json.dumps(saved))
    check(save(tokenizer, tmp_path), tokenizer)


def test_a_template_that_writes_bos_gives_exactly_one(tmp_path: Path) -> None:
    tokenizer = family_tokenizer("llama3")
    save(tokenizer, tmp_path, chat_template="{{ bos_token }}{{ messages[0].content }}")
    prompt = ask("render", model=tmp_path, messages=[{"role": "user", "content": "the Work"}])
    ids = run_json("tokenize", tmp_path, "-p", prompt, "--no-special-tokens")["ids"]
    assert ids.count(tokenizer.token_to_id("<s>")) == 1
    assert ids == tokenizer.encode("the Work").ids


@pytest.mark.hub
def test_smollm2(prose: Path) -> None:
    expected = Tokenizer.from_file(hf_hub_download(SMOLLM, "tokenizer.json"))
    check(SMOLLM, expected, [*TEXTS, prose.read_text(), "<|im_start|>user\n12<|im_end|>\n"])
