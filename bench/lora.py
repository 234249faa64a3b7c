"""Times LoRA steps of Ingot and of compiled transformers with PEFT, at Qwen3 0.6B's shape."""

import argparse
import gc
import json
import tempfile
import time
from collections.abc import Callable
from typing import Any

import peft
import torch
import transformers
from shapes import CONFIGS
from support import ingot, print_table
from torch_timing import median_seconds
from transformers_steps import loss_of

# Tokens a second, peak bytes of device memory, and seconds until the first step is done.
Figures = tuple[float, int, float]
Step = Callable[[], None]


def peft_step(options: argparse.Namespace, config: dict[str, Any], adapter_type: str) -> Step:
    """An adapter in f32, as is PEFT's default and Ingot's, multiplies in bf16 through autocast."""
    device, is_f32 = options.torch_device, adapter_type == "f32"
    with torch.device(device):
        base = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**config),
            dtype=torch.bfloat16,
            attn_implementation="sdpa",
        )
    lora = peft.LoraConfig(r=options.rank, lora_alpha=2 * options.rank, target_modules="all-linear")
    model = peft.get_peft_model(base, lora, autocast_adapter_dtype=is_f32).train()
    for layer in base.model.layers:
        layer.compile()
    compiled_loss = torch.compile(loss_of)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-4, fused=True, capturable=device == "cuda")
    ids = torch.randint(config["vocab_size"], (options.batch, options.context), device=device)
    # While a graph is captured, transformers would build a mask, and so lose flash attention.
    masks = {"full_attention": None}

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, enabled=is_f32):
            hidden = base.model(ids, attention_mask=masks, use_cache=False).last_hidden_state
            loss = compiled_loss(hidden.flatten(0, 1), base.lm_head.weight, ids.flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def as_cuda_graph(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


def time_peft(
    options: argparse.Namespace, config: dict[str, Any], adapter_type: str
) -> dict[str, Figures]:
    """Launched from Python, and on a GPU also replayed, which does not wait for the host."""
    is_cuda = options.torch_device == "cuda"
    torch.compiler.reset()
    gc.collect()
    start = time.perf_counter()
    step = peft_step(options, config, adapter_type)
    step()
    first_step_seconds = time.perf_counter() - start

    def figures(way: Callable[[Step], Step]) -> Figures:
        if is_cuda:
            torch.cuda.reset_peak_memory_stats()
        rate = options.batch * options.context / median_seconds(way(step), options.torch_device)
        return rate, torch.cuda.max_memory_allocated() if is_cuda else 0, first_step_seconds

    name = f"PEFT, {adapter_type} adapter"
    results = {name: figures(lambda it: it)}
    if is_cuda:
        results[f"{name}, one CUDA graph"] = figures(as_cuda_graph)
    return results


def time_ingot(options: argparse.Namespace, config: dict[str, Any], device: str) -> Figures:
    flags = ["--lora", options.rank, "--batch", options.batch, "--context", options.context]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(config, file)
        file.flush()
        flags += ["--config", file.name, "--dtype", "bf16", *options.ingot_flags]
        report = ingot("bench", "train", "--device", device, *flags)
    print(f"{device} is {report['hardware']}")
    return report["tokens_per_second"], report["memory_bytes"], report["first_step_seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="cuda,vulkan", help="Ingot's, separated by commas")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--context", type=int, default=1024)
    parser.add_argument("--config", type=json.loads, default={}, help="changes to it, as JSON")
    parser.add_argument("ingot_flags", nargs="*", help="more flags for `ingot bench`, after --")
    options = parser.parse_args()
    options.torch_device = "cpu" if options.devices == "cpu" else "cuda"

    config = CONFIGS["qwen3-0.6b"] | options.config
    devices = options.devices.split(",")
    results = {f"Ingot, {name}": time_ingot(options, config, name) for name in devices}
    peers = time_peft(options, config, "f32") | time_peft(options, config, "bf16")
    fastest = max(peers.values())
    print(
        f"Rank {options.rank}, {options.batch} x {options.context} tokens, bf16, "
        f"torch {torch.__version__}, transformers {transformers.__version__}, "
        f"PEFT {peft.__version__}"
    )
    print_table(
        ["", "tokens/s", "ratio", "memory, GiB", "ratio", "first step, s"],
        [
            [
                name,
                f"{rate:,.0f}",
                f"{rate / fastest[0]:.2f}",
                f"{memory / 2**30:.2f}",
                f"{memory / fastest[1]:.2f}" if fastest[1] else "",
                f"{first:.1f}",
            ]
            for name, (rate, memory, first) in (results | peers).items()
        ],
    )


if __name__ == "__main__":
    main()
