"""Runs clang-tidy on every source of the build, skipping those that passed with this content.

With arguments, only on the sources whose paths contain one of them.
"""

import functools
import hashlib
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
DATABASE = BUILD / "tidy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "ingot", "tidy")
USUAL_HEADERS = [
    "algorithm",
    "chrono",
    "filesystem",
    "functional",
    "map",
    "ranges",
    "set",
    "fmt/format.h",
]
LARGE_HEADERS = ["gmock/gmock.h", "gtest/gtest.h", "nlohmann/json.hpp"]
PREAMBLE_LOCK = threading.Lock()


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


@functools.cache
def preamble(flags: tuple[str, ...], headers: tuple[str, ...]) -> Path:
    """Libraries' headers, parsed once and without their functions' bodies, as clangd does."""
    stem = DATABASE / hashlib.sha256(repr((flags, headers)).encode()).hexdigest()
    stem.with_suffix(".h").write_text("".join(f"#include <{it}>\n" for it in headers))
    line = [
        "clang++-22",
        f"--target={platform.machine()}-conda-linux-gnu",
        *flags,
        "-w",
        "-Xclang",
        "-skip-function-bodies",
    ]
    line += ["-x", "c++-header", f"{stem}.h", "-o", f"{stem}.pch"]
    subprocess.run(line, check=True, cwd=BUILD)
    return stem.with_suffix(".pch")


def with_preamble(command: str, inputs: list[Path]) -> list[str]:
    # Only for the targets that GCC gives such headers too.
    if "-Winvalid-pch" not in command:
        return []
    words = shlex.split(command)
    text = "".join(it.read_text() for it in inputs if it.suffix in (".cpp", ".h"))
    headers = USUAL_HEADERS + [it for it in LARGE_HEADERS if f"<{it}>" in text]
    with PREAMBLE_LOCK:
        path = preamble(tuple(words[1 : words.index("-o")]), tuple(headers))
    return ["--extra-arg=-include-pch", f"--extra-arg={path}"]


def check(source: Path, command: str, inputs: list[Path]) -> bool:
    rules = [ROOT / ".clang-tidy", ROOT / "environment.yml"]
    stamp = PASSED / hashlib.sha256(b"".join(map(digest_of, rules + inputs))).hexdigest()
    if stamp.exists():
        return True
    result = subprocess.run(
        [
            "clang-tidy",
            "--quiet",
            "-p",
            DATABASE,
            "--extra-arg=-w",
            *with_preamble(command, inputs),
            source,
        ],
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
    # Clang cannot read GCC's precompiled headers.
    listing = re.sub(
        r"-include \S+cmake_pch.hxx", "", (BUILD / "compile_commands.json").read_text()
    )
    DATABASE.mkdir(exist_ok=True)
    # A source of two targets is checked once.
    commands = list({it["file"]: it for it in json.loads(listing)}.values())
    (DATABASE / "compile_commands.json").write_text(json.dumps(commands))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checks = [
            pool.submit(
                check, Path(command["file"]), command["command"], inputs[BUILD / command["output"]]
            )
            for command in commands
            if is_chosen(Path(command["file"]))
        ]
    return 0 if all(each.result() for each in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
