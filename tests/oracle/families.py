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

LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.1, 1.2, 1.5, 2.0, 2.5],
    "long_factor": [1.0, 2.0, 3.0, 5.0, 8.0, 13.0],
}
YARN = {"rope_type": "yarn", **STRETCHED}
FEW_EXPERTS = {"num_local_experts": 6, "num_experts_per_tok": 2, "intermediate_size": 32}
GROUPED_EXPERTS = {
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "n_group": 4,
    "topk_group": 2,
    "routed_scaling_factor": 2.5,
}
LATENT = {
    **GROUPED_EXPERTS,
    "num_key_value_heads": 4,
    "q_lora_rank": 64,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 32,
    "v_head_dim": 24,
}
CONVOLUTIONS = {"num_hidden_layers": 3, "layer_types": ["conv", "full_attention", "conv"]}
MAMBA = {"num_heads": 4, "head_dim": 32, "state_size": 16, "n_groups": 1, "chunk_size": 16}
GRANITE_HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "mamba_n_heads": 4,
    "mamba_d_state": 16,
    "mamba_chunk_size": 16,
    "shared_intermediate_size": 64,
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.22,
    "attention_multiplier": 0.1,
    "logits_scaling": 8.0,
}
NEMOTRON = {
    "head_dim": 32,
    "mamba_num_heads": 4,
    "mamba_head_dim": 24,
    "n_groups": 2,
    "ssm_state_size": 16,
    "chunk_size": 16,
}
GEMMA4 = {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 7,
    "vocab_size_per_layer_input": VOCABULARY,
    "final_logit_softcapping": 3.0,
}
GEMMA4_EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 6,
    "top_k_experts": 2,
    "moe_intermediate_size": 32,
}

# The families of unlike layers. llama.cpp follows all settings but those of the "odd" ones.
MIXED: dict[str, tuple[str, dict[str, Any]]] = {
    "qwen3_5": ("qwen3_5_text", DELTA_NET),
    "qwen3_5_odd": (
        "qwen3_5_text",
        {
            **DELTA_NET,
            "layer_types": ["full_attention", *["linear_attention"] * 2, "full_attention"],
            # With two, a layer's dt_bias has gradients that cancel to near f32's own rounding.
            "linear_num_key_heads": 3,
            "linear_num_value_heads": 3,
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
    "mixtral": ("mixtral", FEW_EXPERTS),
    "phi3": ("phi3", {"original_max_position_embeddings": 16, "rope_parameters": LONG_ROPE}),
    "phi3_odd": ("phi3", {"sliding_window": 9, "hidden_act": "gelu", "num_key_value_heads": 4}),
    "smollm3": ("smollm3", {"num_hidden_layers": 4}),
    "smollm3_odd": (
        "smollm3",
        {"no_rope_layers": [0, 1], "use_sliding_window": True, "sliding_window": 9}
        | {"mlp_bias": True},
    ),
    "ministral_odd": (
        "ministral",
        {
            "head_dim": 16,
            "sliding_window": 9,
            "layer_types": ["full_attention", "sliding_attention"],
        },
    ),
    "ministral3": (
        "ministral3",
        {
            "head_dim": 32,
            "rope_parameters": YARN
            | {"original_max_position_embeddings": 8, "factor": 16.0, "llama_4_scaling_beta": 0.3}
            | {"mscale": 1.0, "mscale_all_dim": 1.0},
        },
    ),
    "qwen3_next": (
        "qwen3_next",
        {**DELTA_NET, **EXPERTS, "num_hidden_layers": 2, "full_attention_interval": 2}
        | {"shared_expert_intermediate_size": 48},
    ),
    "lfm2_moe": ("lfm2_moe", {**CONVOLUTIONS, **EXPERTS, "num_dense_layers": 1}),
    "lfm2_moe_odd": (
        "lfm2_moe",
        {**CONVOLUTIONS, **EXPERTS, "use_expert_bias": False, "norm_topk_prob": False}
        | {"routed_scaling_factor": 1.5},
    ),
    "gpt_oss": (
        "gpt_oss",
        {**FEW_EXPERTS, "head_dim": 16, "sliding_window": 7, "rope_parameters": YARN},
    ),
    "gpt_oss_odd": (
        "gpt_oss",
        {**FEW_EXPERTS, "head_dim": 16, "sliding_window": 7, "attention_bias": False}
        | {"rope_parameters": {**YARN, "truncate": False}},
    ),
    "mamba2": ("mamba2", MAMBA),
    "mamba2_odd": (
        "mamba2",
        {**MAMBA, "expand": 1, "head_dim": 16, "n_groups": 2, "conv_kernel": 2}
        | {"use_bias": True, "use_conv_bias": False},
    ),
    "granitemoehybrid": ("granitemoehybrid", {**GRANITE_HYBRID, **FEW_EXPERTS}),
    "granitemoehybrid_dense": (
        "granitemoehybrid",
        {**GRANITE_HYBRID, "num_local_experts": 0, "num_experts_per_tok": 0}
        | {"position_embedding_type": "rope"},
    ),
    "nemotron_h": ("nemotron_h", {**NEMOTRON, "hybrid_override_pattern": "M-*-"}),
    "nemotron_h_experts": (
        "nemotron_h",
        {**NEMOTRON, **GROUPED_EXPERTS, "hybrid_override_pattern": "ME*E"}
        | {"moe_shared_expert_intermediate_size": 64, "moe_latent_size": 32},
    ),
    "deepseek_v3": (
        "deepseek_v3",
        {**LATENT, "first_k_dense_replace": 1, "n_shared_experts": 2}
        | {"rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0}},
    ),
    "deepseek_v3_odd": (
        "deepseek_v3",
        {**LATENT, "first_k_dense_replace": 0, "q_lora_rank": None, "v_head_dim": 48}
        | {"rope_interleave": False, "attention_bias": True, "norm_topk_prob": False}
        | {"rope_parameters": {**YARN, "mscale": 2.0, "mscale_all_dim": 0.5}},
    ),
    "glm4_moe_lite": ("glm4_moe_lite", {**LATENT, "n_group": 1, "topk_group": 1}),
    "glm4_moe_lite_odd": ("glm4_moe_lite", {**LATENT, "mlp_layer_types": ["sparse", "dense"]}),
    "gemma4": (
        "gemma4_text",
        {**GEMMA4, "hidden_size_per_layer_input": 32}
        | {"num_kv_shared_layers": 2, "use_double_wide_mlp": True},
    ),
    "gemma4_experts": (
        "gemma4_text",
        {**GEMMA4, **GEMMA4_EXPERTS, "hidden_size_per_layer_input": 0}
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    ),
}


def random_model(variant: str, **changes: Any) -> Any:
    """Its biases and norms are random too, so that mistakes in them show."""
    torch.manual_seed(0)
    family, settings = (VARIANTS | MIXED)[variant]
    settings = {**SHAPE, **settings, **changes}
    if family == "mamba2":
        for key in ("num_attention_heads", "num_key_value_heads"):
            del settings[key]
    if "vocab_size_per_layer_input" in settings:
        settings["vocab_size_per_layer_input"] = settings["vocab_size"]
    config = AutoConfig.for_model(family, **copy.deepcopy(settings))
    model = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1 or (parameter.dim() == 3 and parameter.shape[1] == 1):
                parameter += 0.2 * torch.randn_like(parameter)
        # As they are drawn, most heads of a recurrence would forget at once.
        for name, parameter in model.named_parameters():
            if name.endswith("A_log"):
                parameter -= 4
            # Mamba-2 starts with steps so short that its state would hardly count.
            if name.endswith("dt_bias") and "linear_attn" not in name:
                parameter.normal_()
            if name.endswith("_proj_bias"):
                parameter.normal_(std=0.2)
            # These take some outputs past the limit of a clamped SwiGLU.
            if name.endswith("gate_up_proj_bias"):
                parameter[:, :4] = torch.tensor([7.0, 7.0, 1.0, -7.0])
        for name, buffer in model.named_buffers():
            if name.endswith(("_bias", "layer_scalar")):
                buffer += 0.2 * torch.randn_like(buffer)
    return model
