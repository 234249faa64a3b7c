"""Times steps that train every weight, in Ingot and in compiled transformers."""

import argparse
import json
import tempfile
from dataclasses import dataclass

from peer_process import COLUMNS, Peer, compared
from shapes import CONFIGS
from support import ingot, print_table

BATCH, CONTEXT = 8, 2048


@dataclass(frozen=True)
class Case:
    model: str
    dtype: str = "bf16"
    weights: str = "f32"  # And moments.


CASES = {
    "llama": Case("llama-3.2-1b"),
    "llama-fp8": Case("llama-3.2-1b", "fp8"),
    # PyTorch's grouped product is fast only with weights in bf16.
    "mixture": Case("mixture-3b-a1b", weights="bf16"),
    "hybrid": Case("qwen3.5-0.8b", weights="bf16"),
}


def start_peer(case: Case) -> Peer:
    return Peer("transformers_steps.py", case.model, case.dtype, case.weights, BATCH, CONTEXT)


def time_ingot(case: Case, flags: list[str]) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as config:
        print(json.dumps(CONFIGS[case.model]), file=config, flush=True)
        line = ["bench", "train", "--config", config.name, "--batch", BATCH, "--context", CONTEXT]
        line += ["--dtype", case.dtype, "--weights", case.weights, "--moments", case.weights]
        return dict(ingot(*line, "--device", "cuda", *flags))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to Ingot.")
    parser.add_argument("--cases", default=",".join(CASES))
    options, flags = parser.parse_known_args()

    rows = []
    for name in options.cases.split(","):
        peer = start_peer(CASES[name])
        peer.wait_until_ready()
        theirs = peer.figures()
        rows.append(compared(name, time_ingot(CASES[name], flags), theirs))
    print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
