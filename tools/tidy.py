"""Runs clang-tidy on every source of the build, skipping those that passed with this content.

With arguments, only on the sources whose paths contain one of them.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
DATABASE = BUILD / "tidy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "ingot", "tidy")


@functools.cache
def digest_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def is_own(path: Path) -> bool:
    return path.is_relative_to(ROOT) and ".deps" not in path.parts


def inputs_by_object() -> dict[Path, list[Path]]:
    """The project's own files that each object file was compiled from, as Ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps"], text=True)
    inputs: dict[Path, list[Path]] = {}
    for record in listing.strip().split("\n\n"):
        head, *lines = record.splitlines()
        paths = (Path(os.path.normpath(BUILD / line.strip())) for line in lines)
        inputs[BUILD / head.split(":")[0]] = sorted(set(filter(is_own, paths)))
    return inputs


def check(source: Path, inputs: list[Path]) -> bool:
    rules = [ROOT / ".clang-tidy", ROOT / "environment.yml"]
    stamp = PASSED / hashlib.sha256(b"".join(map(digest_of, rules + inputs))).hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run(
        ["clang-tidy", "--quiet", "-p", DATABASE, "--extra-arg=-w", source],
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def is_chosen(source: Path) -> bool:
    is_named = len(sys.argv) == 1 or any(part in str(source) for part in sys.argv[1:])
    return is_named and is_own(source) and not source.is_relative_to(BUILD)


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    inputs = inputs_by_object()
    # Clang cannot read GCC's precompiled headers, and each source must stand without them.
    listing = re.sub(
        r"-include \S+cmake_pch.hxx", "", (BUILD / "compile_commands.json").read_text()
    )
    DATABASE.mkdir(exist_ok=True)
    (DATABASE / "compile_commands.json").write_text(listing)
    commands = json.loads(listing)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checks = [
            pool.submit(check, Path(command["file"]), inputs[BUILD / command["output"]])
            for command in commands
            if is_chosen(Path(command["file"]))
        ]
    return 0 if all(each.result() for each in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
