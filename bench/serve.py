"""Times one stream from `ingot serve` and many at once, as their clients see them."""

import argparse
import tempfile
from pathlib import Path

from serving import Load, ingot_port, rate
from shapes import SMALL_MODELS, random_folder
from support import print_table


def measure(model: Path, device: str, options: argparse.Namespace) -> list[str]:
    loads = [Load(count, options.prompt_tokens, options.tokens) for count in (1, options.streams)]
    with ingot_port(model, "--device", device, "--sequences", options.streams) as port:
        one, many = (rate(port, load, options.repeats) for load in loads)
    return [f"{one:,.0f}", f"{many:,.0f}", f"{many / one:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="cuda")
    parser.add_argument("--models", default=SMALL_MODELS)
    parser.add_argument("--streams", type=int, default=32)
    parser.add_argument("--prompt-tokens", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options = parser.parse_args()

    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        for model in options.models.split(","):
            path = random_folder(options.folder or Path(temporary), model)
            rows += [[model, it, *measure(path, it, options)] for it in options.devices.split(",")]
    print_table(["model", "device", "one, tokens/s", f"{options.streams} at once", "ratio"], rows)


if __name__ == "__main__":
    main()
