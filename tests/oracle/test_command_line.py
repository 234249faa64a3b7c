"""The program as a user meets it: output, exit statuses and signals."""

import csv
import json
import math
import os
import pty
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from safetensors import safe_open
from support import command, error_of, ingot_ids, run, run_json


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "SUBCOMMAND"),
        ("frobnicate", "frobnicate"),
        ("bench", "subcommand"),
        ("run", "MODEL"),
        ("run m --frobnicate", "--frobnicate"),
        ("run m --temperature -1", "--temperature"),
        ("run m --top-p nan", "--top-p"),
        ("run m -n 1.5", "--max-tokens"),
        ("run m --device tpu", "--device"),
        ("run m --device cpu:x", "--device"),
        ("run m --dtype i32", "--dtype"),
        ("logits m --out x", "either"),
        ("logits m --out x --ids 1,,2", "--ids"),
        ("tokenize m -p a --file b", "either"),
        ("train --data x", "--out"),
        ("train --data x --out y --preset huge", "char-tiny"),
        ("train --data x --out y --steps 0", "--steps"),
        ("train --data x --out y --dropout 1", "--dropout"),
        ("train --data x --out y --resume --overwrite", "exclude"),
        ("bench train --device cpu --heads 5", "--heads 5"),
    ],
)
def test_wrong_usage_exits_with_2(arguments: str, message: str) -> None:
    assert message in error_of(*arguments.split(), status=2)


def test_help_goes_to_stdout() -> None:
    assert "train" in run("--help").stdout
    assert "--resume" in run("train", "--help").stdout


def test_devices_lists_each_one_under_test(device: str) -> None:
    listed = run_json("devices")["devices"]
    assert any(entry["name"].startswith(device) and entry["available"] for entry in listed)
    assert all(entry["available"] or entry["reason"] for entry in listed)
    assert device in run("devices").stdout


def test_failures_exit_with_1(character_model: Path, tmp_path: Path) -> None:
    model = [character_model, "--device", "cpu"]
    out = ["--out", tmp_path / "out"]
    assert "no folder" in error_of("run", tmp_path / "none")
    assert "vulkan" in error_of("run", character_model, "--device", "vulkan:99")
    assert "17 tokens and the model's context is 16" in error_of("run", *model, "-p", "a" * 17)
    assert "U+4E16" in error_of("run", *model, "-p", "世")
    assert "token id 9999" in error_of("logits", *model, "--ids", "1,9999", *out)
    assert "No such file" in error_of("train", "--data", tmp_path / "none", *out)

    notes = tmp_path / "notes.txt"
    notes.write_text("0123456789")
    assert "10 tokens; a context of 64 needs at least 65" in error_of(
        "train", "--data", notes, *out
    )
    notes.write_bytes("café au lait".encode("latin-1"))
    assert "notes.txt is not UTF-8" in error_of("train", "--data", notes, *out)
    assert not (tmp_path / "out").exists()


@pytest.mark.measures_memory
def test_a_run_too_big_for_the_device(prose: Path, tmp_path: Path, device: str) -> None:
    flags = ["--preset", "char-10m", "--batch", 16384, "--accumulate", 2, "--device", device]
    message = error_of("train", "--data", prose, "--out", tmp_path, *flags)
    assert "and this run needs" in message
    assert "Try --batch 8192 --accumulate 4." in message


def test_run_streams_past_the_context(character_model: Path, device: str) -> None:
    arguments = ["run", character_model, "-p", "the ", "-n", 100, "--seed", 1, "--device", device]
    result = run_json(*arguments)
    assert (len(result["text"]), result["stop_reason"]) == (100, "length")
    assert result["ids"] == ingot_ids(character_model, result["text"])
    assert run(*arguments).stdout.rstrip("\n") == result["text"].rstrip("\n")

    stop = result["text"][40:43]
    stopped = run_json(*arguments, "--stop", "@@", "--stop", stop)
    assert stopped["text"] == result["text"].split(stop)[0]
    assert stopped["stop_reason"] == "stop"


@pytest.mark.parametrize("text", ["", "-n", "[a,b]", "[[aabb]]", '"a"', " a ", "%%"])
def test_a_prompt_is_taken_literally(character_model: Path, text: str) -> None:
    assert run_json("tokenize", character_model, "-p", text)["ids"] == ingot_ids(
        character_model, text
    )


def test_flags_override_a_preset_in_any_order(prose: Path, tmp_path: Path) -> None:
    flags = ["--layers", 1, "--batch", 1, "--preset", "char-10m", "--context", 8, "--steps", 1]
    run("--device", "cpu", "train", "--data", prose, "--out", tmp_path, *flags)
    config = run_json("inspect", tmp_path)["config"]
    assert (config["layers"], config["width"], config["context"]) == (1, 384, 8)


def test_inspect_counts_memory(character_model: Path) -> None:
    result = run_json("inspect", character_model)
    # The preset has no biases. They are stored as zeros, for transformers.
    count = sum(math.prod(it["shape"]) for it in result["tensors"] if "bias" not in it["name"])
    assert (result["parameters"], result["weight_bytes"]) == (count, 4 * count)
    # Keys and values of one layer, 16 tokens and a width of 32.
    assert result["kv_cache_bytes"] == 2 * 16 * 32 * 4
    assert "4.0 KiB for a full KV cache" in run("inspect", character_model).stdout


def test_training_continues_a_model(character_model: Path, prose: Path, tmp_path: Path) -> None:
    arguments = ["train", "--from", character_model, "--data", prose, "--out", tmp_path]
    assert "--width" in error_of(*arguments, "--width", 64, status=2)
    assert "model's 16" in error_of(*arguments, "--context", 17)
    result = run_json(*arguments, "--steps", 1, "--lr", 0, "--device", "cpu")
    with (character_model / "metrics.csv").open() as file:
        assert result["best_val_loss"] == float(list(csv.DictReader(file))[-1]["val_loss"])


def test_a_run_leaves_metrics_and_a_plot(character_model: Path) -> None:
    with (character_model / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["step"]) for row in rows] == list(range(10, 201, 10))
    assert float(rows[-1]["train_loss"]) < float(rows[0]["train_loss"]) - 1
    line = ElementTree.parse(character_model / "loss.svg").find(".//{*}polyline")
    assert line is not None
    assert len(line.attrib["points"].split()) == len(rows)


def test_a_terminal_gets_a_progress_bar(small_run: list[object], tmp_path: Path) -> None:
    screen, terminal = pty.openpty()
    subprocess.run(
        command(*small_run, "--out", tmp_path, "--steps", 20), stderr=terminal, check=True
    )
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert all(part in shown for part in ["\r[", "loss", "tokens/s", "left"])


def final_state(folder: Path) -> dict[str, bytes]:
    with safe_open(folder / "checkpoint.ingot", "np") as file:
        names = file.keys()
        state = {name: file.get_tensor(name).tobytes() for name in names}
    return {**state, "best": (folder / "model.safetensors").read_bytes()}


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signalled_run_resumes_exactly(
    small_run: list[object], tmp_path: Path, sent: signal.Signals, status: int
) -> None:
    # A constant rate makes the run independent of --steps, so it can be stopped at any moment.
    flags = [*small_run, "--dropout", 0.1, "--schedule", "constant", "--save-every", 3]
    flags += ["--eval-every", 1, "--eval-tokens", 64]
    stopped, straight = tmp_path / "stopped", tmp_path / "straight"
    with subprocess.Popen(
        command(*flags, "--out", stopped, "--steps", 10**6), stderr=subprocess.DEVNULL
    ) as process:
        deadline = time.monotonic() + 60
        while not (stopped / "loss.svg").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.1)
        process.send_signal(sent)
    assert process.returncode == status

    steps = int((stopped / "metrics.csv").read_text().splitlines()[-1].split(",")[0]) + 10
    assert run_json(*flags, "--out", stopped, "--steps", steps, "--resume")["steps"] == steps
    run(*flags, "--out", straight, "--steps", steps)
    assert final_state(stopped) == final_state(straight)


def test_bench_train_reports_consistent_figures(tmp_path: Path, device: str) -> None:
    flags = ["--layers", 1, "--batch", 2, "--dropout", 0.1, "--steps", 3, "--device", device]
    result = run_json("bench", "train", *flags, "--trace", tmp_path / "trace.json")
    assert result["tokens_per_second"] * result["step_seconds"] == pytest.approx(2 * 64)
    assert result["share_of_matmul"] == pytest.approx(result["tflops"] / result["matmul_tflops"])
    assert result["memory_bytes"] > 12 * result["parameters"]
    assert result["first_step_seconds"] > 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == result["launches"]


def test_any_command_prints_a_profile(character_model: Path, device: str) -> None:
    arguments = ["run", character_model, "-p", "the ", "-n", 3, "--seed", 1, "--device", device]
    profiled = run(*arguments, "--profile")
    assert profiled.stdout == run(*arguments).stdout
    assert "norm_forward" in profiled.stderr


def test_bench_rows_counts_each_matrix_once() -> None:
    flags = ["--elements", 1000, "--width", 300, "--device", "cpu", "--dtype", "bf16"]
    cells = run_json("bench", "rows", *flags)["cells"]
    assert [cell["bytes"] / 1800 for cell in cells] == [2, 3, 2, 3, 1, 2, 2, 2, 3, 2, 3]
