"""No command loses a file, and a folder always holds one whole result."""

import errno
import itertools
import json
import os
import random
import shutil
import signal
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import BIN_DIR, command, error_of, ingot_logits, run, run_json
from test_fine_tuning import save_chat_model, training

from families import random_model


def contents(folder):
    return {
        str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*") if it.is_file()
    }


def timeless(files):
    """Without the rates that a run records."""
    result = dict(files)
    if checkpoint := result.get("checkpoint.ingot"):
        result["checkpoint.ingot"] = checkpoint[8 + int.from_bytes(checkpoint[:8], "little") :]
    if metrics := result.get("metrics.csv"):
        result["metrics.csv"] = [row.split(b",")[:4] for row in metrics.splitlines()]
    return result


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def writers(small_run, prose, base, character_model):
    """For each, the command lines of an earlier result and of a new one."""
    train = [*small_run, "--threads", 1, "--eval-tokens", 16]
    prepare = ["prepare", "--data", prose, "--threads", 1, "--overwrite"]
    return {
        "train": (
            [*train, "--steps", 1, "--vocabulary", 300, "--out"],
            [*train, "--steps", 2, "--overwrite", "--out"],
        ),
        "resume": (
            [*train, "--steps", 1, "--out"],
            [*train, "--steps", 3, "--resume", "--out"],
        ),
        "prepare": (
            [*prepare, "--shard-tokens", 2048, "--out"],
            [*prepare, "--shard-tokens", 4096, "--vocabulary", 300, "--out"],
        ),
        "convert": (["convert", base], ["convert", character_model]),
    }


@pytest.mark.parametrize("mode", ["once", "later", "crash"])
@pytest.mark.parametrize("has_earlier", [False, True])
@pytest.mark.parametrize("name", ["train", "resume", "prepare", "convert"])
def test_each_failed_call_leaves_one_whole_result(
    name, has_earlier, mode, writers, prose, tmp_path
):
    earlier, later = writers[name]
    before, out, mark = tmp_path / "before", tmp_path / "out", tmp_path / "mark"
    (before / "notes").mkdir(parents=True)
    (before / "README.md").write_text("Mine.")
    (before / "notes/config.json").write_text("Mine too.")
    if has_earlier:
        run(*earlier, before)
    run(*later, shutil.copytree(before, out))
    old, new = timeless(contents(before)), timeless(contents(out))
    assert old != new
    errors = random.Random(f"{name} {mode}")

    for number in itertools.count():
        shutil.rmtree(out)
        shutil.copytree(before, out)
        fault = f"{number} {errors.choice([errno.ENOSPC, errno.EIO, errno.EACCES])} {mode}"
        preload = f"{os.environ.get('LD_PRELOAD', '')} {BIN_DIR / 'oracle_failing_calls.so'}"
        env = {**os.environ, "LD_PRELOAD": preload, "FAULT": fault, "FAULT_MARK": str(mark)}
        status = subprocess.run(command(*later, out), env=env, capture_output=True).returncode
        if not mark.exists():
            break
        mark.unlink()
        if mode != "once" and (out / ".ingot-staging").exists():
            # Nothing could be put back. No mixture passes for a result, and any command mends it.
            left = {k: v for k, v in timeless(contents(out)).items() if not k.startswith(".")}
            is_marked = "config.json" in left or "tokens.json" in left
            assert left in (old, new) or not is_marked or (name, has_earlier) == ("resume", True)
            run("prepare", "--data", tmp_path / "absent", "--out", out, status=1)
        assert timeless(contents(out)) in ([new] if status == 0 else [old, new]), fault
    assert status == 0
    assert number > 12


def test_a_failed_write_leaves_the_old_gguf(base, character_model, tmp_path):
    out, mark = tmp_path / "out/model.gguf", tmp_path / "mark"
    out.parent.mkdir()
    run("convert", base, out)
    (tmp_path / "out/model.gguf.partial").write_text("A download of mine.")
    old = contents(out.parent)
    for number in itertools.count():
        env = {"LD_PRELOAD": str(BIN_DIR / "oracle_failing_calls.so"), "FAULT_MARK": str(mark)}
        env["FAULT"] = f"{number} {errno.ENOSPC} once"
        if subprocess.run(command("convert", character_model, out), env=env).returncode == 0:
            break
        assert contents(out.parent) == old
    assert number > 3
    assert contents(out.parent).keys() == old.keys()


def test_the_source_is_replaced_only_on_request(base, character_model, tmp_path):
    folder, file = shutil.copytree(base, tmp_path / "m"), tmp_path / "m.gguf"
    run("convert", base, file)
    (tmp_path / "link").symlink_to(folder)
    before = contents(tmp_path)
    for line in [
        [file, file, "--type", "q4_0"],
        [folder, folder, "--random"],
        [folder / "config.json", tmp_path / "link", "--random"],
    ]:
        assert "--overwrite" in error_of("convert", *line)
    assert contents(tmp_path) == before

    expected = ingot_logits(base, [1, 2, 3])
    run("convert", file, file, "--type", "f32", "--overwrite")
    run("convert", folder, folder, "--overwrite")
    assert (ingot_logits(file, [1, 2, 3]) == expected).all()
    assert (ingot_logits(folder, [1, 2, 3]) == expected).all()
    # Another model needs no flag, and leaves nothing of the earlier one.
    run("convert", character_model, folder)
    run("convert", character_model, tmp_path / "fresh")
    assert contents(folder) == contents(tmp_path / "fresh")


def test_a_run_or_another_program_s_shards_are_replaced_only_on_request(
    base, character_model, tmp_path
):
    random_model("qwen3").save_pretrained(tmp_path / "shards", max_shard_size="100KB")
    shutil.copytree(character_model, tmp_path / "run")
    run("convert", base, tmp_path / "fresh")
    for name, cause in [("shards", "did not write"), ("run", "a training run")]:
        before = contents(tmp_path / name)
        assert cause in error_of("convert", base, tmp_path / name)
        assert contents(tmp_path / name) == before
        run("convert", base, tmp_path / name, "--overwrite")
        assert contents(tmp_path / name) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("has_earlier", [False, True])
@pytest.mark.parametrize("name", ["train", "prepare", "convert"])
def test_a_user_s_own_file_stays(name, has_earlier, writers, tmp_path):
    earlier, later = writers[name]
    for own in ["config.json", "metrics.csv", "vocab.json", "merges.txt", "adapter_config.json"]:
        out = tmp_path / own
        out.mkdir()
        if has_earlier:
            run(*earlier, out)
        (out / own).write_text('{"mine": 1}')
        before = contents(out)
        if own == "metrics.csv" and name != "train":
            run(*later, out)
            assert contents(out)[own] == before[own]
        else:
            assert own in error_of(*later, out)
            assert contents(out) == before


def test_logits_and_traces_do_not_replace_other_files(base, tmp_path):
    folder = shutil.copytree(base, tmp_path / "m")
    line = ["logits", folder, "--ids", 1, "--device", "cpu", "--out"]
    assert "is not a .npy" in error_of(*line, folder / "model.safetensors")
    assert "is not a trace" in error_of(
        *line, tmp_path / "a.npy", "--trace", folder / "config.json"
    )
    assert contents(folder) == contents(base)
    for _ in range(2):
        run(*line, tmp_path / "a.npy", "--trace", tmp_path / "trace.json")


@pytest.fixture
def poisoned(base, tmp_path):
    folder = shutil.copytree(base, tmp_path / "poisoned")
    weights = load_file(folder / "model.safetensors")
    weights["model.norm.weight"][0] = torch.nan
    save_file(weights, folder / "model.safetensors")
    return folder


def test_the_old_run_stays_until_there_is_a_new_one(base, poisoned, tmp_path):
    out = tmp_path / "out"
    run(*training(base, out), "--steps", 1)
    before = contents(out)
    assert "NaN at step 1" in error_of(*training(poisoned, out), "--overwrite")
    assert contents(out) == before


def test_an_embedding_that_is_not_a_number_is_an_error(poisoned):
    assert "not finite" in error_of("embed", poisoned, "-p", "a", "--device", "cpu", "--json")


def start_training(small_run, out):
    line = command(
        *small_run,
        "--out",
        out,
        "--steps",
        1_000_000,
        "--eval-every",
        20,
        "--save-every",
        1_000_000,
    )
    # Under nohup it would inherit an ignored SIGHUP.
    line = ["env", "--default-signal=HUP", *line]
    process = subprocess.Popen(
        [*line, "--threads", "1"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    while b"validation loss" not in process.stderr.readline():
        assert process.poll() is None
    return process


def test_a_second_writer_is_refused(small_run, base, prose, tmp_path):
    with start_training(small_run, tmp_path) as first:
        try:
            for line in [
                [*small_run, "--steps", 1, "--overwrite", "--out"],
                ["convert", base],
                ["prepare", "--data", prose, "--out"],
            ]:
                assert "another process is writing" in error_of(*line, tmp_path)
        finally:
            first.kill()


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGPIPE])
def test_a_hang_up_or_a_closed_pipe_saves_the_run(number, small_run, tmp_path):
    with start_training(small_run, tmp_path) as process:
        process.stderr.close() if number == signal.SIGPIPE else process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert b"A checkpoint is saved" in process.stdout.read()


def test_a_streak_of_skipped_steps_is_an_error(small_run, tmp_path):
    flags = ["--out", tmp_path, "--lr", "1e4", "--steps", 500, "--warmup", 0, "--dtype", "f32"]
    assert "all of them were skipped" in error_of(*small_run, *flags)


def test_an_adapter_s_run_does_not_resume_on_the_merged_model(base, tmp_path):
    out, merged = tmp_path / "out", tmp_path / "merged"
    flags = ["--lora", 2, "--schedule", "constant", "--lr", 0.01]
    run(*training(base, out), *flags, "--steps", 2)
    run("convert", base, merged, "--adapter", out)
    assert "frozen weights" in error_of(*training(merged, out), *flags, "--steps", 4, "--resume")


@pytest.mark.measures_memory
def test_a_model_that_cannot_fit_is_refused_at_once_with_its_size(small_run, tmp_path):
    shape = ["--layers", 4000, "--width", 8192, "--heads", 64, "--out", tmp_path / "out"]
    # The limit keeps a program that allocates on from taking the machine with it.
    line = ["prlimit", f"--as={4 << 30}", *command(*small_run, *shape)]
    result = subprocess.run(line, capture_output=True, text=True)
    # 12 squares of the width in each layer, at 16 bytes each.
    assert "this run needs 46.9 TiB" in result.stderr

    sizes = {
        "hidden_size": 65536,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "vocab_size": 1 << 22,
    }
    config = {"model_type": "llama", "num_attention_heads": 512, **sizes}
    (tmp_path / "config.json").write_text(json.dumps(config))
    entry = {"dtype": "F32", "shape": [1 << 22, 65536], "data_offsets": [0, 1 << 40]}
    header = json.dumps({"model.embed_tokens.weight": entry}).encode()
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + (1 << 40))
    error = error_of("logits", tmp_path, "--ids", 1, "--out", tmp_path / "a", "--device", "cpu")
    (tmp_path / "model.safetensors").unlink()
    assert "free and this run needs 1.0 TiB" in error


def test_small_files_from_windows_are_prepared_as_fast_as_others(tmp_path):
    seconds = {}
    for name, end in [("lf", b"\n"), ("crlf", b"\r\n")]:
        (tmp_path / name).mkdir()
        for index in range(1500):
            (tmp_path / name / f"{index}.txt").write_bytes((b"Line %d" % index + end) * 20)
        line = [
            "prepare",
            "--data",
            tmp_path / name,
            "--out",
            tmp_path / f"{name}.out",
            "--overwrite",
        ]
        seconds[name] = min(run_json(*line)["seconds"] for _ in range(3))
    assert contents(tmp_path / "crlf.out") == contents(tmp_path / "lf.out")
    assert seconds["crlf"] < 3 * seconds["lf"] + 0.05
