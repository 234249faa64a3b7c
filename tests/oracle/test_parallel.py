"""Training in several processes under mpirun, against training in one."""

import json
import os
import signal
import time
from pathlib import Path
from typing import Any

import pytest
import torch
from launching import NEEDS_MPI, launched
from safetensors import safe_open
from safetensors.torch import load_file
from support import command, run, run_json

pytestmark = NEEDS_MPI


def run_twice(*arguments: object, count: int = 2) -> Any:
    with launched("-n", count, *command(*arguments, "--json")) as job:
        output, progress = job.communicate(timeout=300)
    assert job.returncode == 0, progress
    assert progress.count("Training ") == 1
    return json.loads(output)


def weights(folder: Path) -> Any:
    tensors = load_file(folder / "checkpoint.ingot")
    return torch.cat([tensors[name].flatten() for name in sorted(tensors) if "model." in name])


def saved_step(folder: Path) -> int:
    with safe_open(folder / "checkpoint.ingot", "pt") as checkpoint:
        return int(checkpoint.metadata()["metrics"].splitlines()[-1].split(",")[0])


@pytest.fixture(scope="module")
def training(prose: Path, tmp_path_factory: pytest.TempPathFactory) -> list[object]:
    """On 18 windows, so that a run crosses epochs. The preset has no biases: the true gradient of
    the keys' is 0, so Adam would amplify its rounding noise."""
    data = tmp_path_factory.mktemp("tokens")
    run("prepare", "--data", prose, "--out", data, "--val-tokens", len(prose.read_text()) - 300)
    shape = ["--layers", 2, "--heads", 2, "--width", 32, "--context", 16, "--dtype", "f32"]
    schedule = ["--warmup", 2, "--schedule", "constant", "--eval-tokens", 200]
    return ["train", "--data", data, *shape, *schedule, "--bucket-kib", 16]


def test_two_ranks_train_as_one_with_twice_the_batch_and_resume_exactly(
    training: list[object], device: str, tmp_path: Path
) -> None:
    training = [*training, "--device", device]
    if device.startswith("cuda"):
        training.append("--portable")  # Through MPI, as NCCL would need a second GPU.
    one = run_json(*training, "--out", tmp_path / "one", "--batch", 4, "--steps", 10)
    two = run_twice(*training, "--out", tmp_path / "two", "--batch", 2, "--steps", 10)
    expected = weights(tmp_path / "one")
    assert (weights(tmp_path / "two") - expected).norm() < 1e-5 * expected.norm()
    assert two["processes"] == 2
    for key in ["train_loss", "best_val_loss"]:
        assert two[key] == pytest.approx(one[key], rel=1e-5)

    halves = [*training, "--out", tmp_path / "halves", "--batch", 2]
    run_twice(*halves, "--steps", 5)
    run_twice(*halves, "--steps", 10, "--resume")
    assert torch.equal(weights(tmp_path / "halves"), weights(tmp_path / "two"))


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_two_and_four_shards_train_as_one_process_and_resume_on_three(
    training: list[object], optimizer: str, tmp_path: Path
) -> None:
    training = [*training, "--device", "cpu", "--layers", 24, "--context", 2, "--batch", 1]
    training += ["--optimizer", optimizer, "--dropout", 0.1, "--eval-tokens", 14]
    one = run_json(*training, "--out", tmp_path / "one", "--accumulate", 12, "--steps", 6)
    expected = weights(tmp_path / "one")
    for count in (2, 4):
        line = [*training, "--shard", "--out", tmp_path / str(count)]
        first = run_twice(*line, "--accumulate", 12 // count, "--steps", 3, count=count)
        # Beside its share, each has the weights of two layers and the gradients of two more.
        assert first["memory_bytes"] < (1 / count + 0.1) * one["memory_bytes"]
        last = run_twice(*line, "--accumulate", 4, "--steps", 6, "--resume", count=3)
        assert (weights(tmp_path / str(count)) - expected).norm() < 1e-5 * expected.norm()
        assert last["best_val_loss"] == pytest.approx(one["best_val_loss"], rel=1e-5)
        saved = [load_file(tmp_path / it / "model.safetensors") for it in ("one", str(count))]
        torch.testing.assert_close(*saved, rtol=0, atol=1e-4)


def test_shards_of_narrow_state_resume_in_one_process(
    training: list[object], device: str, tmp_path: Path
) -> None:
    training = [*training, "--device", device, "--moments", "q8", "--batch", 2, "--layers", 3]
    if device.startswith("cuda"):
        training.append("--portable")
    one = run_json(*training, "--out", tmp_path / "one", "--accumulate", 2, "--steps", 10)
    run_twice(*training, "--out", tmp_path / "two", "--shard", "--stream", "state", "--steps", 5)
    two = run_json(
        *training, "--out", tmp_path / "two", "--accumulate", 2, "--steps", 10, "--resume"
    )
    # The two round their moments by other random bits.
    assert two["best_val_loss"] == pytest.approx(one["best_val_loss"], rel=1e-3)


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_to_one_rank_ends_the_job_with_a_usable_checkpoint(
    training: list[object], sent: signal.Signals, tmp_path: Path
) -> None:
    training = [*training, "--device", "cpu", "--batch", 2, "--dropout", 0.1]
    out = tmp_path / "stopped"
    rank = command(*training, "--out", out, "--steps", 10**6, "--save-every", 5)
    noting_its_id = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', tmp_path / "id"]
    with launched("-n", 1, *rank, ":", "-n", 1, *noting_its_id, *rank) as job:
        deadline = time.monotonic() + 60
        while not (out / "checkpoint.ingot").exists():
            assert job.poll() is None, job.communicate()[1]
            assert time.monotonic() < deadline
            time.sleep(0.01)
        os.kill(int((tmp_path / "id").read_text()), sent)
        output, _ = job.communicate(timeout=60)
    assert job.returncode != 0
    assert ("A checkpoint is saved" in output) == (sent == signal.SIGINT)

    # One process that accumulates twice draws the same rows and the same dropout.
    steps = ["--steps", saved_step(out) + 3]
    run_twice(*training, *steps, "--out", out, "--resume")
    run(*training, *steps, "--out", tmp_path / "whole", "--accumulate", 2)
    expected = weights(tmp_path / "whole")
    assert (weights(out) - expected).norm() < 1e-5 * expected.norm()


def test_ranks_with_different_settings_are_refused(training: list[object], tmp_path: Path) -> None:
    rank = command(*training, "--device", "cpu", "--out", tmp_path, "--steps", 5)
    with launched("-n", 1, *rank, ":", "-n", 1, *rank, "--seed", 2) as job:
        _, errors = job.communicate(timeout=60)
    assert job.returncode != 0
    assert "rank 1 has --seed 2 and rank 0 has 1337" in errors
