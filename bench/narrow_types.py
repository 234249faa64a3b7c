"""Compares the validation loss of runs in fp8, and with narrow state, with the default's."""

import argparse
import csv
import statistics
import tempfile
from pathlib import Path

from support import ingot, print_table

WAYS = ["", "--dtype fp8", "--weights bf16 --moments bf16", "--weights bf16 --moments q8"]


def curve(options: argparse.Namespace, flags: list[object]) -> list[tuple[float, float]]:
    """At each evaluation, the seconds of training for each token of a step, and the loss."""
    with tempfile.TemporaryDirectory() as folder:
        line = ["train", "--data", options.text, "--out", folder, "--steps", options.steps]
        rate = ingot(*line, "--eval-every", options.steps // 20, *flags)["tokens_per_second"]
        with Path(folder, "metrics.csv").open() as file:
            rows = [it for it in csv.DictReader(file) if it["val_loss"]]
    return [(int(it["step"]) / rate, float(it["val_loss"])) for it in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to Ingot.")
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    options, flags = parser.parse_known_args()

    means = {}
    for way in WAYS:
        runs = [curve(options, [*flags, *way.split(), "--seed", it]) for it in range(options.seeds)]
        means[way] = [
            [statistics.mean(values) for values in zip(*points, strict=True)]
            for points in zip(*runs, strict=True)
        ]
    common = max(points[-1][1] for points in means.values())
    times = {way: next(t for t, loss in means[way] if loss <= common) for way in WAYS}
    usual = means[""][-1][1]
    rows = [
        [
            way or "default",
            f"{last:.4f}",
            f"{last / usual - 1:+.2%}",
            f"{times[way] / times['']:.2f}",
        ]
        for way, (*_, (_, last)) in means.items()
    ]
    print_table(["", "validation loss", "change", "time to equal loss"], rows)


if __name__ == "__main__":
    main()
