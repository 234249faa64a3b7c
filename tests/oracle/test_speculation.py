"""Guessing with a draft model and with a multi-token head, through the program."""

from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import error_of, ingot_ids, run_json
from test_mixed_families import with_tokenizer
from text_support import family_tokenizer, save
from transformers import AutoModel

from families import random_model

PROMPT = "The quick brown fox jumps over the lazy dog."


def generate(folder: Path, *flags: object) -> Any:
    return run_json("run", folder, "-p", PROMPT, "--device", "cpu", "--seed", 3, *flags)


def test_a_draft_changes_no_reply_and_must_share_the_tokens(tmp_path: Path) -> None:
    with_tokenizer("qwen3_5", tmp_path / "model")
    with_tokenizer("qwen3_5", tmp_path / "draft", num_hidden_layers=1, full_attention_interval=1)
    for temperature in (0, 4):
        flags = ["-n", 40, "--temperature", temperature]
        guessed = generate(tmp_path / "model", *flags, "--draft", tmp_path / "draft")
        assert guessed["ids"] == generate(tmp_path / "model", *flags)["ids"]
        assert guessed["guesses"]["made"] > 0
    # At so high a temperature the shared random numbers decide, whatever the models.
    assert guessed["guesses"]["right"] > 0

    save(family_tokenizer("gemma"), tmp_path / "draft")
    line = ["run", tmp_path / "model", "--draft"]
    assert "cannot be the draft: its token" in error_of(*line, tmp_path / "draft")
    assert "has no multi-token head" in error_of(*line, "self")


def norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * (1 + weight)


@pytest.mark.parametrize("variant", ["qwen3_5", "qwen3_5_moe"])
@torch.no_grad()
def test_a_multi_token_head_guesses_what_pytorch_does(variant: str, tmp_path: Path) -> None:
    """transformers has no such head, so it is made of one of its layers and a projection."""
    attending = {"layer_types": ["full_attention"], "num_hidden_layers": 1}
    model = with_tokenizer(variant, tmp_path, **attending)
    random_model(variant, vocab_size=1000, **attending, initializer_range=0.1).save_pretrained(
        tmp_path / "head"
    )
    layer = AutoModel.from_pretrained(tmp_path / "head")
    width = model.config.hidden_size
    head = {
        "mtp.fc.weight": torch.randn(width, 2 * width) / width**0.5,
        "mtp.pre_fc_norm_embedding.weight": 0.3 * torch.randn(width),
        "mtp.pre_fc_norm_hidden.weight": 0.3 * torch.randn(width),
    }
    for name, tensor in load_file(tmp_path / "head/model.safetensors").items():
        if ".layers." in name or name.endswith(".norm.weight"):
            head["mtp." + name.removeprefix("model.").removeprefix("language_model.")] = tensor

    def guess_after(ids: list[int]) -> int:
        states = model.model(torch.tensor([ids[:-1]])).last_hidden_state
        embeddings = model.model.embed_tokens(torch.tensor([ids[1:]]))
        both = [
            norm(embeddings, head["mtp.pre_fc_norm_embedding.weight"]),
            norm(states, head["mtp.pre_fc_norm_hidden.weight"]),
        ]
        ahead = layer(inputs_embeds=torch.cat(both, -1) @ head["mtp.fc.weight"].T)
        return int(model.lm_head(ahead.last_hidden_state)[0, -1].argmax())

    # With few tokens that can win, some guesses are right.
    model.lm_head.weight[24:] = model.lm_head.weight[:20] = 0
    model.lm_head.weight[22:24] = -model.lm_head.weight[20:22]
    model.save_pretrained(tmp_path)
    weights = tmp_path / "model.safetensors"
    save_file(load_file(weights) | head, weights, {"format": "pt"})

    plain = generate(tmp_path, "-n", 20, "--temperature", 0)["ids"]
    ids = ingot_ids(tmp_path, PROMPT)
    made = right = 0
    done = 1
    for count in range(3, 21):
        guessed = generate(tmp_path, "-n", count, "--temperature", 0, "--draft", "self")
        assert guessed["ids"] == plain[:count]
        # A guess needs room for the token after it, so each longer reply has at most one more.
        if done + 2 <= count:
            is_right = guess_after(ids + plain[:done]) == plain[done]
            made, right, done = made + 1, right + is_right, done + 1 + is_right
        assert guessed["guesses"] == {"made": made, "right": right}
    assert 0 < right < made
