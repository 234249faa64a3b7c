"""OpenAI's GPT-2 against transformers."""

import random
import shutil
from pathlib import Path
from typing import Any

import pytest
import torch
from huggingface_hub import hf_hub_download
from support import edit_json, ingot_ids, ingot_logits, largest_difference, run_json, torch_logits
from transformers import AutoModelForCausalLM, AutoTokenizer

pytestmark = pytest.mark.hub

GPT2 = "openai-community/gpt2"
PROMPT = "In a shocking finding, scientists discovered that copper, tin and 3,000 years of"

AWKWARD_TEXTS = [
    "",
    "Über die Straße ging ein naïver garçon. ¿Qué pasó? Zażółć gęślą jaźń.",
    "Съешь же ещё этих мягких булок. Ξεσκεπάζω την ψυχοφθόρα βδελυγμία.",
    "敏捷的棕色狐狸。いろはにほへと、カタカナ！ 다람쥐 헌 쳇바퀴에 타고파",
    "نص حكيم له سر قاطع ١٢٣ עטלף אבק נס ऋषियों को सताने वाले เป็นมนุษย์สุดประเสริฐ",
    "👩‍👩‍👧‍👦 🇯🇵 e\u0301 ½ Ⅷ ² \ufeff \u180e \u180ex \u00a0\u2028\u3000 \x85 \x1c\x1f \x00 end",
    "1234567890" * 300 + " 3.14159 1e-9",
    "a" + "\n" * 70 + " \n\t\r\n\r\n   b" + " " * 500 + "c  ",
    "one<|endoftext|>two <|endoftext|> <|endoftext|><|endoftext|>\n<|endoftext| <|endoftext",
    "I'm he'll THEY'RE it's 'tis ''s don't we've 'd",
]


@pytest.fixture(scope="module")
def tokenizer() -> Any:
    return AutoTokenizer.from_pretrained(GPT2)


@pytest.fixture(scope="module")
def model() -> Any:
    return AutoModelForCausalLM.from_pretrained(GPT2, dtype=torch.float32)


def test_logits_are_within_1e_3(model: Any, tokenizer: Any, device: str) -> None:
    ids = tokenizer.encode(PROMPT + AWKWARD_TEXTS[1] + AWKWARD_TEXTS[8])
    difference = largest_difference(ingot_logits(GPT2, ids, device), torch_logits(model, ids))
    print(f"{device}: largest difference {difference:.2e} over {len(ids)} positions")
    assert difference <= 1e-3


def test_32_greedy_tokens_are_identical(model: Any, tokenizer: Any, device: str) -> None:
    prompt = tokenizer(PROMPT, return_tensors="pt")
    expected = model.generate(**prompt, max_new_tokens=32, do_sample=False)[0, -32:].tolist()
    flags = ["--temperature", 0, "--device", device, "--dtype", "f32"]
    result = run_json("run", GPT2, "-p", PROMPT, "-n", 32, *flags)
    assert result["ids"] == expected
    assert result["text"] == tokenizer.decode(expected)


def test_ids_of_all_tiny_shakespeare(tokenizer: Any, shakespeare: Path) -> None:
    ids = run_json("tokenize", GPT2, "--file", shakespeare)["ids"]
    assert ids == tokenizer.encode(shakespeare.read_text())


@pytest.mark.parametrize("text", AWKWARD_TEXTS, ids=range(len(AWKWARD_TEXTS)))
def test_ids_of_multilingual_and_awkward_text(tokenizer: Any, text: str) -> None:
    assert ingot_ids(GPT2, text) == tokenizer.encode(text)


def test_ids_of_shuffled_characters(tokenizer: Any) -> None:
    pieces = [*sorted(set("".join(AWKWARD_TEXTS))), "<|endoftext|>", "'s", *[" ", "\n"] * 20]
    text = "".join(random.Random(0).choices(pieces, k=50_000))
    assert ingot_ids(GPT2, text) == tokenizer.encode(text)


@pytest.mark.parametrize("files", [["tokenizer.json"], ["vocab.json", "merges.txt"]], ids=str)
@pytest.mark.parametrize(
    "settings", [{}, {"add_prefix_space": True}, {"add_bos_token": True}], ids=str
)
def test_either_file_format_with_its_settings(
    tmp_path: Path, files: list[str], settings: dict[str, bool]
) -> None:
    for name in [*files, "config.json", "tokenizer_config.json"]:
        shutil.copyfile(hf_hub_download(GPT2, name), tmp_path / name)
    edit_json(tmp_path / "tokenizer_config.json", **settings)
    text = "".join(AWKWARD_TEXTS)
    assert ingot_ids(tmp_path, text) == AutoTokenizer.from_pretrained(tmp_path).encode(text)


def test_a_tokenizer_that_transformers_extended_and_saved(tmp_path: Path) -> None:
    extended = AutoTokenizer.from_pretrained(GPT2, add_bos_token=True)
    extended.add_special_tokens({"pad_token": "<pad>"})
    extended.add_tokens(["ingot", "ingots of"])
    extended.save_pretrained(tmp_path)
    text = "Two ingots of tin,<pad> one ingot <pad>.<|endoftext|>"
    assert ingot_ids(tmp_path, text) == AutoTokenizer.from_pretrained(tmp_path).encode(text)


def test_a_fine_tuned_model_loads_in_transformers(
    tokenizer: Any, prose: Path, tmp_path: Path
) -> None:
    flags: list[object] = [
        "--steps",
        3,
        "--batch",
        1,
        "--context",
        32,
        "--warmup",
        0,
        "--eval-tokens",
        256,
    ]
    flags += ["--device", "cpu"]
    result = run_json("train", "--from", GPT2, "--data", prose, "--out", tmp_path, *flags)
    # A model that had lost its weights would be near ln(50257) = 10.8.
    assert result["best_val_loss"] < 6
    ids = tokenizer.encode(PROMPT)
    assert AutoTokenizer.from_pretrained(tmp_path).encode(PROMPT) == ids
    tuned = torch_logits(AutoModelForCausalLM.from_pretrained(tmp_path), ids)
    assert largest_difference(ingot_logits(tmp_path, ids), tuned) <= 1e-3
    assert largest_difference(ingot_logits(GPT2, ids), tuned) > 0.1
