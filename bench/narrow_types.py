"""Compares the validation loss of runs in fp8, and with narrow state, with the default's."""

import argparse
import csv
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from support import ingot, print_table

TIMED_STEPS = 200
WAYS = ["", "--dtype fp8", "--weights bf16 --moments bf16", "--weights bf16 --moments q8"]


def train(text: Path, steps: int, flags: list[object]) -> tuple[float, list[tuple[int, float]]]:
    """Tokens a second, and the step and the loss of each evaluation."""
    with tempfile.TemporaryDirectory() as folder:
        line = ["train", "--data", text, "--out", folder, "--steps", steps]
        rate = ingot(*line, *flags)["tokens_per_second"]
        with Path(folder, "metrics.csv").open() as file:
            rows = [it for it in csv.DictReader(file) if it["val_loss"]]
    return rate, [(int(it["step"]), float(it["val_loss"])) for it in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to Ingot.")
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    options, flags = parser.parse_known_args()

    def curve(way: str, seed: int) -> list[tuple[int, float]]:
        own = [*way.split(), "--seed", seed, "--eval-every", options.steps // 40]
        return train(options.text, options.steps, [*flags, *own])[1]

    # The runs share the GPU, so each way is timed afterwards, alone.
    with ThreadPoolExecutor(len(WAYS) * options.seeds) as pool:
        runs = {way: pool.map(partial(curve, way), range(options.seeds)) for way in WAYS}
    means = {way: np.mean(list(curves), 0) for way, curves in runs.items()}
    common = max(points[-1][1] for points in means.values())
    steps = {way: next(step for step, loss in means[way] if loss <= common) for way in WAYS}
    times = {
        way: steps[way] / train(options.text, TIMED_STEPS, [*flags, *way.split()])[0]
        for way in WAYS
    }
    usual = means[""][-1][1]
    rows = [
        [
            way or "default",
            f"{last:.4f}",
            f"{last / usual - 1:+.2%}",
            f"{steps[way]:.0f}",
            f"{times[way] / times['']:.2f}",
        ]
        for way, (*_, (_, last)) in means.items()
    ]
    print_table(["", "validation loss", "change", "steps to equal loss", "time to it"], rows)


if __name__ == "__main__":
    main()
