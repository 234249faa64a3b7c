"""Times LoRA steps of Ingot and of compiled transformers with PEFT, at Qwen3 0.6B's shape."""

import argparse
import json
import tempfile
import time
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


def time_peft(options: argparse.Namespace, config: dict[str, Any]) -> Figures:
    """As PEFT does by default, the adapter is f32. Autocast keeps its products in bf16."""
    device = "cpu" if options.devices == "cpu" else "cuda"
    start = time.perf_counter()
    with torch.device(device):
        base = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**config),
            dtype=torch.bfloat16,
            attn_implementation="sdpa",
        )
    lora = peft.LoraConfig(r=options.rank, lora_alpha=2 * options.rank, target_modules="all-linear")
    model = peft.get_peft_model(base, lora).train()
    for layer in base.model.layers:
        layer.compile()
    compiled_loss = torch.compile(loss_of)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-4, fused=True)
    ids = torch.randint(config["vocab_size"], (options.batch, options.context), device=device)

    def step() -> None:
        with torch.autocast(device, torch.bfloat16):
            hidden = base.model(input_ids=ids, use_cache=False).last_hidden_state
            loss = compiled_loss(hidden.flatten(0, 1), base.lm_head.weight, ids.flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    step()
    first_step_seconds = time.perf_counter() - start
    rate = ids.numel() / median_seconds(step, device)
    return rate, torch.cuda.max_memory_allocated() if device == "cuda" else 0, first_step_seconds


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

    config = CONFIGS["qwen3-0.6b"] | options.config
    devices = options.devices.split(",")
    results = {f"Ingot, {name}": time_ingot(options, config, name) for name in devices}
    results["transformers with PEFT"] = peer = time_peft(options, config)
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
                f"{rate / peer[0]:.2f}",
                f"{memory / 2**30:.2f}",
                f"{memory / peer[1]:.2f}" if peer[1] else "",
                f"{first:.1f}",
            ]
            for name, (rate, memory, first) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
