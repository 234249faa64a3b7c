"""Checks that each layer includes only those above it, that the public headers stand alone,
and that a model family is named only in its own file.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# As in docs/architecture.md. "ingot" is include/ingot, and "kernels" is generated from src/ops.
LAYERS = [
    "ingot",
    "os",
    "core",
    "device",
    "ops",
    "nn",
    "formats",
    "text",
    "media",
    "model",
    "parts",
    "families",
    "embed",
    "senses",
    "speech",
    "train",
    "generate",
    "reinforce",
    "c",
]
# Highway's headers, and the list of families that the build makes.
OUTSIDE = ["hwy", 'family_list.h"']
# These name tokenizers as GGUF does, or the default ones, and the family that a config starts as.
MAY_NAME_FAMILIES = (
    "src/text/",
    "src/train/presets.cpp",
    "src/train/data/open_data.cpp",
    "include/ingot/model_config.h",
)


def includes_of(folder: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(it for it in folder.rglob("*.*") if it.suffix != ".slang"):
        for name in re.findall(r'^#include ([<"].*[>"])', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT), name


def is_standard(name: str) -> bool:
    return re.fullmatch(r"<([a-z_]+|std[a-z]+\.h)>", name) is not None


def misplaced_names() -> Iterator[str]:
    """Names in code and strings, as whole words or the start of one."""
    sources = [it for top in ("include", "src", "apps") for it in (ROOT / top).rglob("*.[ch]*")]
    families = sorted((ROOT / "src/families").glob("*.cpp"))
    names = "|".join(sorted((it.stem for it in families), key=len, reverse=True))
    for path in sorted(it for it in sources if it.suffix in (".cpp", ".h")):
        place = path.relative_to(ROOT)
        if str(place).startswith(MAY_NAME_FAMILIES):
            continue
        code = re.sub(r"//.*|llama(\.cpp|-gguf-split|_4_scaling)", "", path.read_text())
        # A family's file also gives the name of its GGUF, which may be another family's.
        code = re.sub(r'\.names = \{"\w+", "\w+"', "", code)
        for name in sorted(set(re.findall(rf"\b({names})(?:\b|_)", code)) - {path.stem}):
            yield f"{place} names the family {name}"


def faults() -> Iterator[str]:
    yield from misplaced_names()
    for path, name in includes_of(ROOT / "include"):
        if not is_standard(name) and not name.startswith('"ingot/'):
            yield f"{path} is public, and includes {name}"
    for path, name in includes_of(ROOT / "src"):
        layer = path.parts[1]
        used = name[1:].split("/")[0].replace("kernels", "ops")
        if layer not in LAYERS:
            yield f"{path} is in no layer"
        elif name.startswith('"') and used not in LAYERS[: LAYERS.index(layer) + 1] + OUTSIDE:
            yield f"{path} reaches down to {name}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
