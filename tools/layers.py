"""Checks that each layer includes only those above it, and that the public headers stand alone."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# As in docs/architecture.md. "ingot" is include/ingot, and "kernels" is generated from src/ops.
LAYERS = [
    "ingot",
    "core",
    "device",
    "ops",
    "nn",
    "formats",
    "text",
    "models",
    "train",
    "generate",
    "c",
]


def includes_of(folder: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(folder.rglob("*.*")):
        for name in re.findall(r'^#include ([<"].*[>"])', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT), name


def is_standard(name: str) -> bool:
    return re.fullmatch(r"<([a-z_]+|std[a-z]+\.h)>", name) is not None


def faults() -> Iterator[str]:
    for path, name in includes_of(ROOT / "include"):
        if not is_standard(name) and not name.startswith('"ingot/'):
            yield f"{path} is public, and includes {name}"
    for path, name in includes_of(ROOT / "src"):
        layer = path.parts[1]
        used = name[1:].split("/")[0].replace("kernels", "ops")
        if layer not in LAYERS:
            yield f"{path} is in no layer"
        elif name.startswith('"') and used not in LAYERS[: LAYERS.index(layer) + 1] + ["hwy"]:
            yield f"{path} reaches down to {name}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
