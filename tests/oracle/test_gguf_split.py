"""Models in several files, as llama-gguf-split writes them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from gguf_support import llama, rewrite, split
from support import error_of, ingot_logits, run, run_json

IDS = [3, 1, 4, 1, 5]


@pytest.fixture(scope="module")
def whole(character_model: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("whole") / "whole.gguf"
    run("convert", character_model, path, "--type", "q8_0")
    return path


@pytest.fixture
def parts(whole: Path, tmp_path: Path) -> list[Path]:
    (tmp_path / "parts").mkdir()
    return split(whole, tmp_path / "parts/model", 6)


@pytest.mark.parametrize("flags", [[], ["--no-tensor-first-split"]], ids=str)
def test_any_part_or_their_folder_is_the_model(
    whole: Path, flags: list[str], tmp_path: Path
) -> None:
    parts = split(whole, tmp_path / "model", 6, *flags)
    assert len(parts) == 3 + len(flags)
    for other in ["mmproj-F16.gguf", "imatrix.gguf", "config.json"]:
        (tmp_path / other).touch()
    expected = ingot_logits(whole, IDS)
    for name in [*parts, tmp_path]:
        assert np.array_equal(ingot_logits(name, IDS), expected)
    for line in [["tokenize"], ["run", "-n", 8, "--temperature", 0, "--device", "cpu"]]:
        result, wanted = (run(*line, "-p", "the", it) for it in [parts[-1], whole])
        assert result.stdout == wanted.stdout
        assert "warning" not in result.stderr


def test_parts_are_joined_by_either_program(whole: Path, parts: list[Path], tmp_path: Path) -> None:
    run("convert", parts[1], tmp_path / "ours.gguf")
    assert (tmp_path / "ours.gguf").read_bytes() == whole.read_bytes()
    assert "is what is being converted" in error_of("convert", parts[0], parts[2])
    # This keeps the keys of a part, and a whole file may keep a part's name.
    merged = tmp_path / parts[0].name
    llama("gguf-split", "--merge", parts[0], merged)
    assert np.array_equal(ingot_logits(merged, IDS), ingot_logits(whole, IDS))


def errors_of(parts: list[Path]) -> str:
    """The one error that every name of the model gives."""
    names = [it for it in [*parts, parts[0].parent] if it.exists()]
    [error] = {error_of("tokenize", name, "-p", "a") for name in names}
    return error


@pytest.mark.parametrize("index", [0, 2])
def test_a_faulty_part_is_named(whole: Path, parts: list[Path], index: int) -> None:
    part, body = parts[index], parts[index].read_bytes()
    for size in [50, len(body) - 100]:
        part.write_bytes(body[:size])
        assert f"{part} is truncated" in errors_of(parts)
    shutil.copy(parts[1], part)
    assert f"{part} is named as part {index + 1} of 3, but holds part 2 of 3" in errors_of(parts)
    shutil.copy(whole, part)
    assert f"{part} is named as part {index + 1} of 3, but is not a part" in errors_of(parts)
    part.unlink()
    assert f"{part} is missing" in errors_of(parts)


def test_a_foreign_part_is_named(whole: Path, parts: list[Path], tmp_path: Path) -> None:
    merges = {"tokenizer.ggml.merges": ["a b"]}  # The package cannot write an empty list.
    smaller = rewrite(whole, tmp_path / "smaller.gguf", merges, {"output_norm.bias": None})
    for number, (model, tensors_in_each, message) in enumerate(
        [
            (whole, 4, f"{parts[1]} is named as part 2 of 3, but holds part 2 of 4"),
            (whole, 7, f"{parts[2]} holds "),
            (smaller, 6, f"{parts[1]} is a part of a model of 15 tensors"),
        ]
    ):
        shutil.copy(split(model, tmp_path / f"other{number}", tensors_in_each)[1], parts[1])
        assert message in errors_of(parts)


def test_parts_that_leave_out_a_tensor(whole: Path, parts: list[Path], tmp_path: Path) -> None:
    shutil.copy(split(whole, tmp_path / "other", 7)[2], parts[2])
    assert "hold 14 tensors, but should hold 16" in errors_of(parts)


def test_a_renamed_part_is_no_model(parts: list[Path]) -> None:
    renamed = parts[0].rename(parts[0].with_name("model.gguf"))
    assert "names such as NAME-00001-of-00003.gguf" in error_of("tokenize", renamed, "-p", "a")


def test_a_folder_with_other_models(character_model: Path, whole: Path, parts: list[Path]) -> None:
    folder = parts[0].parent
    shutil.copy(whole, folder)
    assert f"name the file: {parts[0].name}, whole.gguf" in error_of("inspect", folder)
    (folder / whole.name).unlink()
    shutil.copytree(character_model, folder, dirs_exist_ok=True)
    assert run_json("inspect", folder)["tensors"] == run_json("inspect", character_model)["tensors"]
