"""What the benchmarks share: running Ingot, and printing a table."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

BIN_DIR = Path(os.environ.get("INGOT_BIN_DIR", Path(__file__).resolve().parents[1] / "build/bin"))


def ingot(*arguments: object) -> Any:
    """The JSON report of one command."""
    command = [str(BIN_DIR / "ingot"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)
