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


def random_model(variant: str, **changes: Any) -> Any:
    """Its biases and norms are random too, so that mistakes in them show."""
    torch.manual_seed(0)
    family, settings = VARIANTS[variant]
    config = AutoConfig.for_model(family, **copy.deepcopy({**SHAPE, **settings, **changes}))
    model = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() != 2:
                parameter += 0.2 * torch.randn_like(parameter)
    return model
