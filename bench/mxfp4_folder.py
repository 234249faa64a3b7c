"""Writes random weights of gpt-oss as they are published: experts in MXFP4, the rest in bf16."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DEVIATION = 0.02
# With this exponent, random codes have about that deviation.
EXPONENT = 120
UNQUANTIZED = [
    "model.layers.*.self_attn",
    "model.layers.*.mlp.router",
    "model.embed_tokens",
    "lm_head",
]


def normal(*shape: int) -> torch.Tensor:
    return (DEVIATION * torch.randn(shape, device=DEVICE)).bfloat16().cpu()


def layer_tensors(config: dict[str, Any]) -> dict[str, torch.Tensor]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    count, heads = config["num_local_experts"], config["num_attention_heads"]
    queries, keys = (config["head_dim"] * it for it in (heads, config["num_key_value_heads"]))
    tensors = {"self_attn.sinks": normal(heads)}
    for name in ("input_layernorm", "post_attention_layernorm"):
        tensors[f"{name}.weight"] = torch.ones(width, dtype=torch.bfloat16)
    for name, (rows, depth) in {
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "mlp.router": (count, width),
    }.items():
        tensors |= {f"{name}.weight": normal(rows, depth), f"{name}.bias": normal(rows)}
    for name, (rows, depth) in {"gate_up": (2 * inner, width), "down": (width, inner)}.items():
        stem, blocks = f"mlp.experts.{name}_proj", (count, rows, depth // 32)
        codes = torch.randint(256, (*blocks, 16), dtype=torch.uint8, device=DEVICE)
        tensors[f"{stem}_blocks"] = codes.cpu()
        tensors[f"{stem}_scales"] = torch.full(blocks, EXPONENT, dtype=torch.uint8)
        tensors[f"{stem}_bias"] = normal(count, rows)
    return tensors


def write_mxfp4_folder(path: Path, config: dict[str, Any]) -> None:
    torch.manual_seed(0)
    width, size = config["hidden_size"], config["vocab_size"]
    tensors = {
        "model.embed_tokens.weight": normal(size, width) / DEVIATION,
        "model.norm.weight": torch.ones(width, dtype=torch.bfloat16),
        "lm_head.weight": normal(size, width),
    }
    for layer in range(config["num_hidden_layers"]):
        tensors |= {f"model.layers.{layer}.{k}": v for k, v in layer_tensors(config).items()}
    path.mkdir(parents=True)
    save_file(tensors, path / "model.safetensors")
    quantization = {"quant_method": "mxfp4", "modules_to_not_convert": UNQUANTIZED}
    published = {"architectures": ["GptOssForCausalLM"], "dtype": "bfloat16", "swiglu_limit": 7.0}
    text = json.dumps(config | published | {"quantization_config": quantization})
    (path / "config.json").write_text(text)
