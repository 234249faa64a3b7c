"""Times LoRA steps of Ingot and of Unsloth, on random weights."""

import argparse
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from peer_process import COLUMNS, Peer, compared
from shapes import random_folder, random_gguf
from support import ingot, print_table

RANK, CONTEXT = 16, 2048
LINEAR = "q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj"


@dataclass(frozen=True)
class Case:
    model: str
    bits: int
    gguf_type: str = ""  # Of Ingot's file, where Unsloth quantizes the folder as it loads.
    our_targets: str = "all-linear"
    their_targets: str = LINEAR
    batch: int = 2
    recomputes: bool = True
    our_dtype: str = "bf16"


CASES = {
    "llama": Case("llama-3.1-8b", 4, "q4_k_m"),
    "llama-fp8": Case("llama-3.1-8b", 16, batch=4, recomputes=False, our_dtype="fp8"),
    "hybrid": Case(
        "qwen3.5-9b",
        16,
        their_targets=f"{LINEAR},in_proj_qkv,in_proj_z,in_proj_a,in_proj_b,out_proj",
    ),
    "mixture": Case("gpt-oss-20b", 4, our_targets="all-linear,experts"),
}


def start_unsloth(case: Case, folder: Path, tokenizer: Path) -> Peer:
    """It insists on a real tokenizer, so it gets a folder of links with one."""
    links = folder / "unsloth" / case.model
    if not links.exists():
        links.mkdir(parents=True)
        for file in random_folder(folder, case.model).iterdir():
            if not file.name.startswith("tokenizer"):
                (links / file.name).symlink_to(file.resolve())
        for file in tokenizer.glob("tokenizer*"):
            shutil.copy(file, links)
    sizes = [case.bits, RANK, case.batch, CONTEXT]
    return Peer(
        "unsloth_steps.py", links, *sizes, case.their_targets, *["--recompute"] * case.recomputes
    )


def row_of(name: str, folder: Path, peer: Peer, flags: list[str]) -> list[str]:
    case = CASES[name]
    file = (
        random_gguf(folder, case.model, case.gguf_type) if case.gguf_type else folder / case.model
    )
    theirs = peer.figures()
    line = ["bench", "train", "--from", file, "--device", "cuda", "--dtype", case.our_dtype]
    line += ["--lora", RANK, "--lora-targets", case.our_targets, *["--offload"] * case.recomputes]
    return compared(name, ingot(*line, "--batch", case.batch, "--context", CONTEXT, *flags), theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to Ingot.")
    parser.add_argument("tokenizer", type=Path, help="the folder of any model")
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options, flags = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        peers = {
            it: start_unsloth(CASES[it], folder, options.tokenizer)
            for it in options.cases.split(",")
        }
        for peer in peers.values():
            peer.wait_until_ready()
        rows = [row_of(name, folder, peer, flags) for name, peer in peers.items()]
    print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
