"""Times training steps of Ingot and of PyTorch, one after the other on the same hardware."""

import argparse
import time

import torch
from support import ingot, print_table
from torch_gpt import RECIPES, make_step
from torch_timing import median_seconds

# Tokens a second, peak bytes of device memory, and seconds until the first step is done.
Figures = tuple[float, int, float]


def time_torch(options: argparse.Namespace, mode: str) -> Figures:
    recipe = RECIPES[options.preset]
    device = "cpu" if options.devices == "cpu" else "cuda"
    torch.compiler.reset()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    step = make_step(recipe, device, options.dtype, options.dropout, mode)
    step()
    first_step_seconds = time.perf_counter() - start
    rate = recipe.batch * recipe.context / median_seconds(step, device)
    memory = torch.cuda.max_memory_allocated() if device == "cuda" else 0
    return rate, memory, first_step_seconds


def time_ingot(options: argparse.Namespace, device: str) -> Figures:
    flags = ["--preset", options.preset, "--dropout", options.dropout, "--dtype", options.dtype]
    report = ingot("bench", "train", "--device", device, *flags, *options.ingot_flags)
    print(f"{device} is {report['hardware']}")
    return report["tokens_per_second"], report["memory_bytes"], report["first_step_seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=RECIPES, default="char-10m")
    parser.add_argument("--devices", default="cuda,vulkan", help="Ingot's, separated by commas")
    parser.add_argument("--modes", default="default,eager", help="PyTorch's; ratios use the first")
    parser.add_argument("--dtype", choices=["bf16", "f32"], default="bf16")
    parser.add_argument("--dropout", type=float, default=0)
    parser.add_argument("ingot_flags", nargs="*", help="more flags for `ingot bench`, after --")
    options = parser.parse_args()

    results = {f"Ingot, {name}": time_ingot(options, name) for name in options.devices.split(",")}
    peers = {f"PyTorch, {mode}": time_torch(options, mode) for mode in options.modes.split(",")}
    baseline = next(iter(peers.values()))[0]
    print(
        f"{options.preset}, {options.dtype}, dropout {options.dropout}, torch {torch.__version__}"
    )
    print_table(
        ["", "tokens/s", "ratio", "memory, GiB", "first step, s"],
        [
            [
                name,
                f"{rate:,.0f}",
                f"{rate / baseline:.2f}",
                f"{memory / 2**30:.2f}",
                f"{first:.1f}",
            ]
            for name, (rate, memory, first) in (results | peers).items()
        ],
    )


if __name__ == "__main__":
    main()
