"""A peer in a process of its own, which gets ready beside others and is timed in its turn."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The peers' libraries print to the standard output too.
MARK = "peer: "
COLUMNS = ["", "tokens/s", "peer", "ratio", "memory, GiB", "peer", "ratio"]


class Peer:
    """Starts one of the scripts in this folder, which has to call `time_when_asked`."""

    def __init__(self, script: str, *arguments: object) -> None:
        self._process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name(script), *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def _answer(self) -> Any:
        assert self._process.stdout
        for line in self._process.stdout:
            if line.startswith(MARK):
                return json.loads(line.removeprefix(MARK))
        raise RuntimeError("the peer ended without an answer")

    def wait_until_ready(self) -> None:
        self._answer()

    def figures(self) -> Any:
        print(file=self._process.stdin, flush=True)
        try:
            return self._answer()
        finally:
            os.killpg(self._process.pid, signal.SIGKILL)  # vLLM does not end by itself.
            self._process.wait()


def time_when_asked(measure: Callable[[], object]) -> None:
    print(f"\n{MARK}null", flush=True)
    input()
    print(f"\n{MARK}{json.dumps(measure())}", flush=True)


def compared(name: str, ours: dict[str, float], theirs: dict[str, float]) -> list[str]:
    """A row under COLUMNS, from the figures of two training steps."""
    if ours["trained_parameters"] != theirs["trained"]:
        raise RuntimeError(f"the two sides train different counts of weights: {ours}, {theirs}")
    row = [name]
    for key, unit, form in (("tokens_per_second", 1, ",.0f"), ("memory_bytes", 2**30, ".2f")):
        row += [format(it[key] / unit, form) for it in (ours, theirs)]
        row.append(f"{ours[key] / theirs[key]:.2f}")
    print(*row, file=sys.stderr)
    return row
