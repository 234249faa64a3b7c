"""The configs of published models, for benchmarks with random weights."""

import json
from pathlib import Path
from typing import Any

from support import ingot

CONFIGS: dict[str, dict[str, Any]] = {
    "qwen3-0.6b": {
        "model_type": "qwen3",
        "vocab_size": 151936,
        "max_position_embeddings": 40960,
        "hidden_size": 1024,
        "intermediate_size": 3072,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "tie_word_embeddings": True,
    },
    "llama-3.2-1b": {
        "model_type": "llama",
        "vocab_size": 128256,
        "max_position_embeddings": 131072,
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "rms_norm_eps": 1e-5,
        "rope_theta": 5e5,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
        "tie_word_embeddings": True,
    },
    "qwen3.5-9b": {
        "model_type": "qwen3_5_text",
        "vocab_size": 248320,
        "max_position_embeddings": 262144,
        "hidden_size": 4096,
        "intermediate_size": 12288,
        "num_hidden_layers": 32,
        "full_attention_interval": 4,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 32,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_conv_kernel_dim": 4,
        "rope_parameters": {"rope_theta": 1e7, "partial_rotary_factor": 0.25},
    },
    "gpt-oss-20b": {
        "model_type": "gpt_oss",
        "vocab_size": 201088,
        "max_position_embeddings": 131072,
        "hidden_size": 2880,
        "intermediate_size": 2880,
        "num_local_experts": 32,
        "num_experts_per_tok": 4,
        "num_hidden_layers": 24,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "sliding_window": 128,
        "rope_parameters": {
            "rope_type": "yarn",
            "rope_theta": 150000,
            "factor": 32.0,
            "original_max_position_embeddings": 4096,
            "beta_fast": 32.0,
            "beta_slow": 1.0,
            "truncate": False,
        },
    },
    "qwen3-30b-a3b": {
        "model_type": "qwen3_moe",
        "vocab_size": 151936,
        "max_position_embeddings": 40960,
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "moe_intermediate_size": 768,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
        "num_hidden_layers": 48,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "head_dim": 128,
        "rope_theta": 1e6,
    },
}
CONFIGS["llama-3.1-8b"] = CONFIGS["llama-3.2-1b"] | {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "head_dim": 128,
    "tie_word_embeddings": False,
}
CONFIGS["qwen3-32b"] = CONFIGS["qwen3-0.6b"] | {
    "hidden_size": 5120,
    "intermediate_size": 25600,
    "num_hidden_layers": 64,
    "num_attention_heads": 64,
    "tie_word_embeddings": False,
}
CONFIGS["qwen3.5-0.8b"] = CONFIGS["qwen3.5-9b"] | {
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "linear_num_value_heads": 16,
    "tie_word_embeddings": True,
}
CONFIGS["lfm2-1.2b"] = {
    "model_type": "lfm2",
    "vocab_size": 65536,
    "max_position_embeddings": 128000,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "block_auto_adjust_ff_dim": False,
    "num_hidden_layers": 16,
    "full_attn_idxs": [2, 5, 8, 10, 12, 14],
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rope_theta": 1e6,
}
# 1.1B of its 2.9B parameters serve each token.
CONFIGS["mixture-3b-a1b"] = CONFIGS["qwen3-30b-a3b"] | {
    "num_hidden_layers": 16,
    "num_attention_heads": 16,
    "num_experts": 32,
    "tie_word_embeddings": True,
}
# A twelfth of the layers and of the vocabulary, so that each part keeps its share of the time.
CONFIGS["qwen3-30b-a3b-twelfth"] = CONFIGS["qwen3-30b-a3b"] | {
    "num_hidden_layers": 4,
    "vocab_size": 12672,
}
# The same weights and arithmetic, in heads of two sizes.
CONFIGS |= {
    f"heads-of-{size}": {
        "model_type": "qwen3",
        "vocab_size": 32000,
        "max_position_embeddings": 32768,
        "hidden_size": 4096,
        "intermediate_size": 12288,
        "num_hidden_layers": 8,
        "num_attention_heads": 4096 // size,
        "num_key_value_heads": 1024 // size,
        "head_dim": size,
    }
    for size in (128, 256)
}
SMALL_MODELS = "qwen3-0.6b,llama-3.2-1b"


def write_random(path: Path, model: str, kind: str) -> Path:
    """Leaves what is there already."""
    if not path.exists():
        config = path.with_name(f"{path.name}.json")
        config.write_text(json.dumps(CONFIGS[model]))
        ingot("convert", config, path, "--random", "--type", kind)
    return path


def random_gguf(folder: Path, model: str, kind: str) -> Path:
    return write_random(folder / f"{model}-{kind}.gguf", model, kind)


def random_folder(folder: Path, model: str) -> Path:
    """In the published types, with a tokenizer that has a character for each id."""
    if CONFIGS[model]["model_type"] == "gpt_oss" and not (folder / model).exists():
        from mxfp4_folder import write_mxfp4_folder  # No other shape needs PyTorch.

        write_mxfp4_folder(folder / model, CONFIGS[model])
    path = write_random(folder / model, model, "bf16")
    vocabulary = {chr(0x10000 + id_): id_ for id_ in range(CONFIGS[model]["vocab_size"])}
    tokenizer = {"added_tokens": [], "model": {"type": "BPE", "vocab": vocabulary, "merges": []}}
    (path / "tokenizer.json").write_text(json.dumps(tokenizer | {"decoder": {"type": "Fuse"}}))
    return path
