"""Starts the program that comes with the package."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).with_name("bin") / "ingot"
    # So that the program finds NVIDIA's wheels, though the environment was not activated.
    os.environ.setdefault("VIRTUAL_ENV", sys.prefix)
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
