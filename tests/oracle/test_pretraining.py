"""New models of any family, their recipes, mixes of data, and what a run reports."""

import csv
import json
import math

import pytest
import torch
from safetensors import safe_open
from support import error_of, ingot_logits, largest_difference, run, run_json, torch_logits
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray
from transformers import AutoConfig, AutoModelForCausalLM, get_wsd_schedule

from families import random_model

SMALL = ["--device", "cpu", "--context", 16, "--batch", 4, "--eval-tokens", 256, "--warmup", 2]


def metrics_of(folder):
    with (folder / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


def from_config(variant, prose, folder):
    random_model(variant).config.save_pretrained(folder)
    return ["train", "--config", folder / "config.json", "--tokenizer", "", "--data", prose, *SMALL]


@pytest.mark.parametrize("variant", ["qwen3_moe", "qwen3_5", "granitemoehybrid", "gemma4"])
def test_a_config_becomes_a_model_that_learns_and_that_transformers_loads(variant, prose, tmp_path):
    out = tmp_path / "out"
    line = [*from_config(variant, prose, tmp_path), "--out", out, "--steps", 30, "--lr", 0.01]
    result = run_json(*line, "--weights", "bf16", "--moments", "q8")
    model = AutoModelForCausalLM.from_pretrained(out, dtype=torch.float32)
    assert result["best_val_loss"] < math.log(model.config.vocab_size) - 1
    ids = list(range(12))
    assert largest_difference(ingot_logits(out, ids), torch_logits(model, ids)) < 1e-3


def test_a_mixture_reports_the_share_of_its_experts_in_use(prose, tmp_path):
    # The training rows are all alike, so that transformers can be given the same batch.
    (tmp_path / "text").write_text("a" * 90 + "bcdefghijk")
    line = from_config("qwen3_moe", tmp_path / "text", tmp_path)
    result = run_json(*line, "--out", tmp_path / "out", "--steps", 1, "--lr", 0, "--recompute")

    model = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    assert model.config.output_router_logits
    shares = []
    for logits in model(torch.zeros(1, 16, dtype=torch.long)).router_logits:
        chosen = logits.topk(model.config.num_experts_per_tok).indices
        loads = chosen.flatten().bincount(minlength=logits.shape[1]).double()
        shares.append(float(loads.mean() ** 2 / (loads**2).mean()))
    assert result["experts_in_use"] == pytest.approx(sum(shares) / len(shares))
    assert "experts_in_use" in metrics_of(tmp_path / "out")[0]


@pytest.mark.parametrize(
    ("preset", "millions"), [("dense-100m", 100), ("dense-350m", 350), ("dense-1b", 1000)]
)
def test_a_preset_has_the_size_in_its_name(preset, millions):
    message = error_of("bench", "train", "--preset", preset, "--device", "cpu", "--memory", 0.01)
    gib = float(message.split("needs ")[1].split(" GiB")[0])
    assert gib * 2**30 / 12 == pytest.approx(millions * 1e6, rel=0.1)


def test_a_preset_of_a_mixture_trains(prose, tmp_path):
    line = ["train", "--preset", "mixture-1b", "--layers", 1, "--width", 32, "--tokenizer", ""]
    run(*line, "--data", prose, *SMALL, "--accumulate", 1, "--steps", 1, "--out", tmp_path)
    assert AutoConfig.from_pretrained(tmp_path).num_experts == 32


def test_wsd_is_the_schedule_of_transformers(small_run, tmp_path):
    flags = ["--schedule", "wsd", "--decay-share", 0.4, "--final-lr-ratio", 0.2, "--lr", 1e-3]
    run(*small_run, *flags, "--warmup", 5, "--steps", 100, "--out", tmp_path)
    optimizer = torch.optim.SGD([torch.zeros(1)], 1e-3)
    schedule = get_wsd_schedule(optimizer, 5, 40, 100, decay_type="linear", min_lr_ratio=0.2)
    for row in metrics_of(tmp_path):
        expected = 1e-3 * schedule.lr_lambdas[0](int(row["step"]) - 1)
        assert float(row["learning_rate"]) == pytest.approx(expected, rel=1e-5)
    assert "--schedule wsd" in error_of(*small_run, *flags[2:], "--out", tmp_path, status=2)


def test_a_text_and_examples_mix_by_weight(character_model, prose, tmp_path):
    examples = tmp_path / "examples.jsonl"
    examples.write_text((json.dumps({"prompt": "the ", "completion": "aaaaaaaa"}) + "\n") * 40)
    line = ["train", "--from", character_model, "--data", prose, "--data", examples, *SMALL]

    def loss_on_examples(mix):
        run(*line, "--mix", mix, "--steps", 20, "--lr", 0.01, "--out", tmp_path / mix)
        return run_json("eval", tmp_path / mix, "--data", examples, "--device", "cpu")["loss"]

    assert loss_on_examples("1,3") < loss_on_examples("3,1") < loss_on_examples("999,1")
    line += ["--steps", 20, "--lr", 0.01, "--out", tmp_path / "1,3"]
    assert "--data of" in error_of(*line, "--mix", "1,2", "--resume")
    assert "3 weights" in error_of(*line, "--mix", "1,2,3")
    assert "above 0" in error_of(*line, "--mix", "1,0")


def test_texts_with_other_characters_are_not_mixed(small_run, tmp_path):
    (tmp_path / "other.txt").write_text("é" * 100)
    flags = ["--data", tmp_path / "other.txt", "--mix", "1,1", "--out", tmp_path / "out"]
    assert "name one with --tokenizer" in error_of(*small_run, *flags)


def test_tensorboard_reads_a_run_that_started_again_and_was_resumed(small_run, tmp_path):
    line = [*small_run, "--out", tmp_path / "out", "--tensorboard", tmp_path / "out/events"]
    run(*line, "--steps", 50, "--seed", 2)
    run(*line, "--steps", 20, "--overwrite")
    run(*line, "--steps", 40, "--resume")
    events = EventAccumulator(str(tmp_path / "out/events")).Reload()
    rows = metrics_of(tmp_path / "out")
    for tag, column in [("train/loss", "train_loss"), ("validation/loss", "val_loss")]:
        found = [(it.step, float(make_ndarray(it.tensor_proto))) for it in events.Tensors(tag)]
        assert found == [
            (int(it["step"]), pytest.approx(float(it[column]))) for it in rows if it[column]
        ]


def test_a_checkpoint_names_its_moments(character_model):
    with safe_open(character_model / "checkpoint.ingot", "pt") as file:
        assert file.metadata()["ingot_checkpoint_version"] == "2"
        names = set(file.keys())
    weights = {name.removeprefix("model.") for name in names if name.startswith("model.")}
    kinds = ["model", "optimizer.mean", "optimizer.variance"]
    assert names == {f"{a}.{b}" for a in kinds for b in weights} | {"optimizer.control", "random"}


def test_a_limit_on_a_gpus_memory_makes_state_and_then_weights_stream(prose, device, tmp_path):
    line = ["train", "--data", prose, "--device", device, "--dtype", "f32", "--steps", 1]
    # Its weights take 9 MiB, or on CUDA enough to dwarf the libraries' workspaces.
    scale = 8 if device == "cuda" else 1
    line += ["--layers", 12, "--width", 128 * scale, "--context", 8, "--batch", 1]
    for mib, note in [(30, "state streams"), (19, "and the weights stream")]:
        flags = ["--memory", mib * scale**2 / 1024, "--out", tmp_path / note, "--eval-tokens", 8]
        if device == "cpu":
            assert "this run needs" in error_of(*line, *flags)
        else:
            assert note in run(*line, *flags).stderr
