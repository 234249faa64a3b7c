"""Runs the programs under test, and makes the models that they are compared on."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from transformers import GPT2Config, GPT2LMHeadModel

ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = Path(os.environ.get("INGOT_BIN_DIR", ROOT / "build/bin")).resolve()
DEPS = Path(os.environ.get("INGOT_DEPS", ROOT / ".deps"))
DEVICES = os.environ.get("INGOT_TEST_DEVICES", "cpu,vulkan,webgpu").split(",")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

Floats = npt.NDArray[np.float32]


def command(*arguments: object) -> list[str]:
    return [str(BIN_DIR / "ingot"), *map(str, arguments)]


def run(
    *arguments: object, status: int = 0, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        command(*arguments),
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        timeout=900,
    )
    assert result.returncode == status, result.stderr
    return result


def output_of(*line: object, **options: Any) -> str:
    """Of any program, which must succeed."""
    result = subprocess.run([*map(str, line)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return str(result.stdout)


def passages(language: str, page: str | None = None) -> list[str]:
    """The blocks of code in that language, on one page of the manual or on all."""
    text = "".join(it.read_text() for it in PAGES if page in (None, it.stem))
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found
    return found


def run_json(*arguments: object, env: Mapping[str, str] | None = None) -> Any:
    return json.loads(run(*arguments, "--json", env=env).stdout)


def error_of(*arguments: object, status: int = 1, env: Mapping[str, str] | None = None) -> str:
    result = run(*arguments, status=status, env=env)
    assert result.stdout == ""
    return result.stderr


def ingot_logits(model: object, ids: Sequence[int], device: str = "cpu", *flags: object) -> Floats:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "logits.npy")
        listed = ",".join(map(str, ids))
        where = ["--device", device, "--dtype", "f32"]
        run("logits", model, "--ids", listed, "--out", path, *where, *flags)
        logits: Floats = np.load(path)
        return logits


def ingot_ids(model: object, text: str) -> list[int]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(text.encode())
        file.flush()
        return list(run_json("tokenize", model, "--file", file.name)["ids"])


def torch_logits(model: Any, ids: Sequence[int]) -> Floats:
    with torch.no_grad():
        logits: Floats = model.eval()(torch.tensor([ids])).logits[0].float().numpy()
        return logits


def largest_difference(first: Floats, second: Floats) -> float:
    assert first.shape == second.shape
    return float(np.abs(first - second).max())


def random_gpt2(**settings: Any) -> Any:
    """A small model whose biases and norms are random too, so that mistakes in them show."""
    torch.manual_seed(0)
    shape = {"vocab_size": 211, "n_positions": 96, "n_embd": 128, "n_layer": 2, "n_head": 2}
    plain = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0, "initializer_range": 0.05}
    tokens = {"bos_token_id": None, "eos_token_id": None}
    model = GPT2LMHeadModel(GPT2Config(**{**shape, **plain, **tokens, **settings}))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    return model


def edit_json(path: Path, **changes: object) -> None:
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))
