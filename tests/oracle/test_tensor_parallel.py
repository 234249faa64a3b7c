"""Two processes that divide a model under mpirun, against transformers and against one."""

import json
import os
import re
import signal
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import pytest
from launching import NEEDS_MPI, launched
from serving import Served, save_chat_model, serve
from support import DEVICES, command, error_of, ingot_logits, run, run_json
from test_families import IDS, assert_close, expected_logits
from test_mixed_families import with_tokenizer

pytestmark = NEEDS_MPI
# tests/generate/tensor_parallel_test.cpp has the passes on every software driver.
FAST_DEVICES = DEVICES[:1] if "lvp_icd" in os.environ.get("VK_DRIVER_FILES", "") else DEVICES
ON_CPU = ["--device", "cpu", "--dtype", "f32"]


def run_divided(*arguments: object, succeeds: bool = True) -> tuple[str, str]:
    with launched("-n", 2, *command(*arguments, "--tensor-parallel")) as job:
        output, notes = job.communicate(timeout=120)
    assert (job.returncode == 0) == succeeds, notes
    return output, notes


def divided_logits(model: Path, out: Path, device: str, *flags: object) -> tuple[Any, str]:
    line = ["logits", model, "--ids", ",".join(map(str, IDS)), "--out", out / "logits.npy"]
    _, notes = run_divided(*line, "--device", device, "--dtype", "f32", *flags)
    return np.load(out / "logits.npy"), notes


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    save_chat_model(folder)
    return folder


@pytest.mark.parametrize("where", FAST_DEVICES)
@pytest.mark.parametrize(
    ("variant", "flags"), [("llama3", []), ("gpt_oss", ["--cached"]), ("qwen3_5_moe", ["--cached"])]
)
def test_two_processes_give_transformers_logits(saved, variant, flags, where, tmp_path):
    logits, _ = divided_logits(saved(variant), tmp_path, where, *flags)
    assert_close(logits, expected_logits(variant))


def test_each_holds_half_of_a_quantized_file_s_layers(tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "head_dim": 128}
    with_tokenizer("qwen3", tmp_path, **sizes)
    file = tmp_path / "model.gguf"
    run("convert", tmp_path, file, "--type", "q4_k_m")
    logits, notes = divided_logits(file, tmp_path, "cpu")
    expected = ingot_logits(file, IDS)
    # The CPU rounds the rows of a quantized product to bytes, and a last bit can tip that.
    assert np.linalg.norm(logits - expected) < 1e-2 * np.linalg.norm(expected)

    tensors = gguf.GGUFReader(file).tensors
    held = sum(it.n_bytes / (2 if it.name.startswith("blk.") else 1) for it in tensors)
    shown = re.findall(r"has ([\d.]+) ([KM])iB of weights, and sums through MPI", notes)
    sizes = [float(size) * {"K": 2**10, "M": 2**20}[unit] for size, unit in shown]
    assert sizes == pytest.approx([held, held], rel=0.06)


def test_blocks_that_would_be_cut_are_refused(tmp_path):
    with_tokenizer("qwen3", tmp_path, hidden_size=256, intermediate_size=512, head_dim=64)
    run("convert", tmp_path, tmp_path / "model.gguf", "--type", "q4_k_m")
    _, errors = run_divided("run", tmp_path / "model.gguf", *ON_CPU, succeeds=False)
    assert "blocks.0.attention_output.weight, but q4_k keeps them in blocks of 256" in errors


@pytest.mark.parametrize("name", ["run", "chat"])
def test_replies_are_those_of_one_process(chat_model, name, tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "array", "items": {"type": "integer"}}')
    extra = ["--json-schema", tmp_path / "schema.json"] if name == "chat" else ["--speculate", 2]
    line = [name, chat_model, "-p", "The bell", "-n", 20, "--seed", 1, *extra, *ON_CPU]
    assert json.loads(run_divided(*line, "--json")[0])["ids"] == run_json(*line)["ids"]


def test_the_loss_is_that_of_one_process(chat_model, prose):
    line = ["eval", chat_model, "--data", prose, "--context", 64, *ON_CPU]
    loss = json.loads(run_divided(*line, "--json")[0])["loss"]
    assert loss == pytest.approx(run_json(*line)["loss"], rel=1e-5)


def test_a_server_answers_as_one_process_and_ends_with_its_first(chat_model, tmp_path):
    def answers(served):
        client, asked = served.client(), {"model": served.name}
        texts = client.completions.create(**asked, prompt=["a", "The bell"], seed=1).choices
        vector = client.embeddings.create(**asked, input="The bell").data[0].embedding
        return [it.text for it in texts], np.array(vector)

    rank = command("serve", chat_model, "--port", 0, "--json", "--tensor-parallel", *ON_CPU)
    noting_its_id = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', tmp_path / "id"]
    with launched("-n", 1, *noting_its_id, *rank, ":", "-n", 1, *rank) as job:
        report = json.loads(job.stdout.readline())
        texts, vector = answers(Served(report["url"], report["model"], job))
        os.kill(int((tmp_path / "id").read_text()), signal.SIGTERM)
        assert job.wait(60) == 0
    with serve(chat_model) as served:
        expected_texts, expected_vector = answers(served)
    assert texts == expected_texts
    assert_close(vector, expected_vector)


def test_what_cannot_be_divided_is_refused(chat_model):
    for line, words in [
        (["run", chat_model], "needs several processes"),
        (["run", chat_model, "--memory", 1], "neither --memory nor a list"),
        (["inspect", chat_model], "inspect takes no --tensor-parallel"),
    ]:
        assert words in error_of(*line, "--tensor-parallel", status=2)
