"""Times LoRA steps of Ingot and of Unsloth, on random weights, with each layer recomputed."""

import argparse
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from peer_process import Peer
from shapes import random_folder, random_gguf
from support import ingot, print_table

RANK, BATCH, CONTEXT = 16, 2, 2048
LINEAR = "q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj"


@dataclass(frozen=True)
class Case:
    bits: int
    gguf_type: str = ""  # Of Ingot's file, where Unsloth quantizes the folder as it loads.
    our_targets: str = "all-linear"
    their_targets: str = LINEAR


CASES = {
    "llama-3.1-8b": Case(4, "q4_k_m"),
    "qwen3.5-9b": Case(
        16, their_targets=f"{LINEAR},in_proj_qkv,in_proj_z,in_proj_a,in_proj_b,out_proj"
    ),
    "gpt-oss-20b": Case(4, our_targets="all-linear,experts"),
}


def start_unsloth(model: str, folder: Path, tokenizer: Path) -> Peer:
    """It insists on a real tokenizer, so it gets a folder of links with one."""
    links = folder / "unsloth" / model
    if not links.exists():
        links.mkdir(parents=True)
        for file in random_folder(folder, model).iterdir():
            if not file.name.startswith("tokenizer"):
                (links / file.name).symlink_to(file.resolve())
        for file in tokenizer.glob("tokenizer*"):
            shutil.copy(file, links)
    case = CASES[model]
    return Peer("unsloth_steps.py", links, case.bits, RANK, BATCH, CONTEXT, case.their_targets)


def row_of(model: str, folder: Path, peer: Peer, flags: list[str]) -> list[str]:
    case = CASES[model]
    file = random_gguf(folder, model, case.gguf_type) if case.gguf_type else folder / model
    theirs = peer.figures()
    line = ["bench", "train", "--from", file, "--device", "cuda", "--lora", RANK, "--offload"]
    line += ["--lora-targets", case.our_targets, "--batch", BATCH, "--context", CONTEXT]
    ours = ingot(*line, *flags)
    if ours["trained_parameters"] != theirs["trained"]:
        raise RuntimeError(f"the two adapters differ in size: {ours}, {theirs}")
    row = [model]
    for key, unit, form in (("tokens_per_second", 1, ",.0f"), ("memory_bytes", 2**30, ".2f")):
        row += [format(it[key] / unit, form) for it in (ours, theirs)]
        row.append(f"{ours[key] / theirs[key]:.2f}")
    print(*row, file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to Ingot.")
    parser.add_argument("tokenizer", type=Path, help="the folder of any model")
    parser.add_argument("--models", default=",".join(CASES))
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options, flags = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        peers = {
            it: start_unsloth(it, folder, options.tokenizer) for it in options.models.split(",")
        }
        for peer in peers.values():
            peer.wait_until_ready()
        rows = [row_of(model, folder, peer, flags) for model, peer in peers.items()]
    print_table(["", "tokens/s", "Unsloth", "ratio", "memory, GiB", "Unsloth", "ratio"], rows)


if __name__ == "__main__":
    main()
