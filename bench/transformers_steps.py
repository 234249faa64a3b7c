"""The peer's side of beside_transformers.py. Each layer is compiled, and so is the loss."""

import argparse
import importlib

import torch
from peer_process import time_when_asked
from shapes import CONFIGS
from torch import Tensor
from torch.nn import functional
from torch_timing import median_seconds
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.integrations import hub_kernels


def loss_of(hidden: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(functional.linear(hidden, weight).float(), targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=CONFIGS)
    parser.add_argument("dtype", choices=["bf16", "fp8"])
    parser.add_argument("weights", choices=["f32", "bf16"])
    for name in ("batch", "context"):
        parser.add_argument(name, type=int)
    options = parser.parse_args()

    config = AutoConfig.for_model(**CONFIGS[options.model])
    if hasattr(config, "linear_num_value_heads"):
        # Where this fails, transformers would take its own slow loop.
        importlib.import_module("fla.ops.gated_delta_rule")
        # So it would under the compiler of PyTorch 2.11, which claims to be exporting.
        hub_kernels.is_torchdynamo_exporting = lambda: False
    experts = {"experts_implementation": "grouped_mm"} if hasattr(config, "num_experts") else {}
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(
            config, dtype=torch.float32 if options.weights == "f32" else torch.bfloat16, **experts
        )
    if options.dtype == "fp8":
        from torchao.float8 import convert_to_float8_training

        convert_to_float8_training(model.model.layers)
    for layer in model.model.layers:
        layer.compile()
    compiled_loss = torch.compile(loss_of)
    shape = (2, options.batch, options.context)
    inputs, targets = torch.randint(config.vocab_size, shape, device="cuda")

    def find_gradients() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            # As in Ingot, the residual stream is in bf16.
            rows = model.get_input_embeddings()(inputs).bfloat16()
            hidden = model.model(inputs_embeds=rows, use_cache=False).last_hidden_state
            loss = compiled_loss(hidden.flatten(0, 1), model.lm_head.weight, targets.flatten())
        loss.backward()

    def measure() -> dict[str, float]:
        optimizer = torch.optim.AdamW(model.parameters(), 1e-4, weight_decay=0.1, fused=True)

        def step() -> None:
            find_gradients()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

        torch.cuda.reset_peak_memory_stats()
        return {
            "tokens_per_second": inputs.numel() / median_seconds(step, "cuda", group_count=5),
            "memory_bytes": torch.cuda.max_memory_allocated(),
            "trained": model.num_parameters(),
        }

    # A few layers compile all the code, in less memory.
    all_layers, model.model.layers = model.model.layers, model.model.layers[:4]
    find_gradients()
    model.model.layers = all_layers
    model.zero_grad()
    torch.cuda.empty_cache()
    time_when_asked(measure)


if __name__ == "__main__":
    main()
