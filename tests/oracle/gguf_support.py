"""Drives llama.cpp, and reads and edits GGUF files with the `gguf` package."""

import re
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from support import Floats


def llama(program: str, *arguments: object) -> str:
    line = [f"llama-{program}", *map(str, arguments)]
    result = subprocess.run(line, capture_output=True, text=True, errors="replace", timeout=600)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout + result.stderr


# On the CPU, with no rounding of keys and values to 16 bits.
EXACT = ["-dev", "none", "-t", 1, "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--no-warmup"]
EXACT += ["-fit", "off"]


def llama_last_logits(model: Path, prompt: str, *flags: object) -> tuple[list[int], Floats]:
    """The prompt's ids, and the logits that follow them."""
    folder = model.with_suffix(".logits")
    saving = ["--save-logits", "--logits-output-dir", folder]
    llama("debug", "-m", model, "-p", prompt, *saving, *EXACT, *flags)
    stem = folder / f"llamacpp-{model.stem}"
    ids = np.fromfile(f"{stem}-tokens.bin", np.int32).tolist()
    return ids, np.fromfile(f"{stem}.bin", np.float32)


def llama_perplexity(model: Path, text: Path, context: int, windows: int) -> float:
    """Of the second half of each window."""
    flags = ["-c", context, "-b", context, "--chunks", windows, "-dev", "none", "--no-warmup"]
    flags += ["-m", model, "-f", text, "-t", 1, "-fit", "off"]
    # Its log has a thread of its own, and on a busy machine may lose its last lines.
    outputs = (llama("perplexity", *flags) for _ in range(5))
    return next(float(it) for output in outputs for it in re.findall(r"PPL = ([\d.]+)", output))


def split(whole: Path, stem: Path, tensors_in_each: int, *flags: str) -> list[Path]:
    llama("gguf-split", "--split-max-tensors", tensors_in_each, *flags, whole, stem)
    return sorted(stem.parent.glob(f"{stem.name}-*-of-*.gguf"))


def types_in(path: Path) -> dict[str, str]:
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def values_in(path: Path) -> dict[str, Floats]:
    tensors = gguf.GGUFReader(path).tensors
    return {it.name: gguf.dequantize(it.data, it.tensor_type) for it in tensors}


def rewrite(
    source: Path,
    destination: Path,
    settings: dict[str, Any] | None = None,
    tensors: dict[str, Any] | None = None,
) -> Path:
    """A copy that the `gguf` package writes. A tensor is its data and type, or None to drop it."""
    reader = gguf.GGUFReader(source)
    changes = dict(settings or {})
    name = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(destination, changes.pop("general.architecture", name))
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")) and key not in changes:
            writer.add_key_value(key, field.contents(), field.types[0])
    for key, value in changes.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    if "general.alignment" in changes:
        writer.data_alignment = changes["general.alignment"]
    stored = {it.name: (it.data, it.tensor_type) for it in reader.tensors}
    for key, tensor in {**stored, **(tensors or {})}.items():
        if tensor is not None:
            writer.add_tensor(key, tensor[0], raw_dtype=tensor[1])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return destination
