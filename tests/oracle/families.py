"""Small random models of every family, as transformers builds them."""

import copy
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 211

SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "initializer_range": 0.1,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}

STRETCHED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 32}

# Between them, these use every setting that changes the maths.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama2": (
        "llama",
        {
            "num_key_value_heads": 4,
            "attention_bias": True,
            "mlp_bias": True,
            "hidden_act": "gelu",
            "rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0},
        },
    ),
    "llama3": (
        "llama",
        {
            "tie_word_embeddings": True,
            "rms_norm_eps": 1e-2,
            "rope_parameters": {
                "rope_type": "llama3",
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                **STRETCHED,
            },
        },
    ),
    "mistral": ("mistral", {"sliding_window": 7, "num_key_value_heads": 1, "head_dim": 10}),
    "qwen2": (
        "qwen2",
        {
            "use_sliding_window": True,
            "sliding_window": 9,
            "max_window_layers": 1,
            "rope_parameters": {"rope_type": "yarn", **STRETCHED},
        },
    ),
    "qwen3": (
        "qwen3",
        {
            "head_dim": 32,
            "tie_word_embeddings": True,
            "rope_parameters": {
                "rope_type": "yarn",
                "beta_fast": 4.0,
                "beta_slow": 0.5,
                "truncate": False,
                "mscale": 2.0,
                "mscale_all_dim": 0.5,
                **STRETCHED,
            },
        },
    ),
    "granite": (
        "granite",
        {
            "embedding_multiplier": 12.0,
            "residual_multiplier": 0.22,
            "attention_multiplier": 0.1,
            "logits_scaling": 8.0,
        },
    ),
    "lfm2": (
        "lfm2",
        {
            "num_hidden_layers": 3,
            "full_attn_idxs": [1],
            "conv_bias": True,
            "block_multiple_of": 32,
            "block_ffn_dim_multiplier": 1.3,
        },
    ),
}

DELTA_NET = {
    "num_hidden_layers": 4,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}

# The families of unlike layers. llama.cpp follows all settings but those of the "odd" ones.
MIXED: dict[str, tuple[str, dict[str, Any]]] = {
    "qwen3_5": ("qwen3_5_text", DELTA_NET),
    "qwen3_5_odd": (
        "qwen3_5_text",
        {
            **DELTA_NET,
            "layer_types": ["full_attention", *["linear_attention"] * 2, "full_attention"],
            "linear_num_value_heads": 2,
            "linear_value_head_dim": 40,
            "linear_conv_kernel_dim": 2,
            "attention_bias": True,
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "yarn", "partial_rotary_factor": 0.5, **STRETCHED},
        },
    ),
    "qwen3_5_moe": (
        "qwen3_5_moe_text",
        {**DELTA_NET, **EXPERTS, "num_hidden_layers": 2, "full_attention_interval": 2}
        | {"shared_expert_intermediate_size": 48},
    ),
    "qwen3_moe": ("qwen3_moe", {**EXPERTS, "norm_topk_prob": True, "head_dim": 32}),
    "qwen3_moe_odd": (
        "qwen3_moe",
        {
            **EXPERTS,
            "num_hidden_layers": 4,
            "num_experts_per_tok": 3,
            "decoder_sparse_step": 2,
            "mlp_only_layers": [3],
            "use_sliding_window": True,
            "sliding_window": 9,
            "attention_bias": True,
        },
    ),
    "gemma3": (
        "gemma3_text",
        {
            "num_hidden_layers": 3,
            "head_dim": 32,
            "query_pre_attn_scalar": 32,
            "num_key_value_heads": 1,
            "sliding_window": 7,
            "sliding_window_pattern": 3,
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "rope_theta": 1e5, "factor": 8.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
            },
        },
    ),
    "gemma3_odd": (
        "gemma3_text",
        {
            "num_hidden_layers": 3,
            "head_dim": 256,
            "query_pre_attn_scalar": 168,
            "sliding_window": 9,
            "layer_types": ["full_attention", "sliding_attention", "full_attention"],
            "hidden_activation": "silu",
            "attention_bias": True,
            "tie_word_embeddings": False,
        },
    ),
}


def random_model(variant: str, **changes: Any) -> Any:
    """Its biases and norms are random too, so that mistakes in them show."""
    torch.manual_seed(0)
    family, settings = (VARIANTS | MIXED)[variant]
    config = AutoConfig.for_model(family, **copy.deepcopy({**SHAPE, **settings, **changes}))
    model = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1 or (parameter.dim() == 3 and parameter.shape[1] == 1):
                parameter += 0.2 * torch.randn_like(parameter)
        # As they are drawn, most heads of a recurrence would forget at once.
        for name, parameter in model.named_parameters():
            if name.endswith("A_log"):
                parameter -= 4
    return model
