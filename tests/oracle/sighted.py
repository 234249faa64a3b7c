"""Small random models that take pictures, with their processors, as transformers builds them."""

import copy

import numpy as np
import torch
import transformers as hf
from PIL import Image
from tokenizers import ByteLevelBPETokenizer

from families import MIXED, SHAPE

COLOURS = {"red": (220, 30, 30), "green": (30, 170, 40), "blue": (30, 60, 220)}
SHAPES = ["square", "bar"]
VOCABULARY = 416

QWEN_TOKENS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
}
TOKENS = {
    "qwen3_5": QWEN_TOKENS,
    "qwen3_vl": QWEN_TOKENS,
    "gemma3": {
        "image_token": "<image_soft_token>",
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
    },
    "gemma4": {
        "image_token": "<|image|>",
        "boi_token": "<|image>",
        "eoi_token": "<image|>",
        "audio_token": "<|audio|>",
        "boa_token": "<|audio>",
        "eoa_token": "<audio|>",
        "video_token": "<|video|>",
    },
    "lfm2_vl": {
        "image_token": "<image>",
        "image_start_token": "<|image_start|>",
        "image_end_token": "<|image_end|>",
        "image_thumbnail_token": "<|img_thumbnail|>",
    },
}
FAMILIES = list(TOKENS)
# What a family's template writes for a picture.
MARKS = {
    "qwen3_5": "<|vision_start|><|image_pad|><|vision_end|>",
    "qwen3_vl": "<|vision_start|><|image_pad|><|vision_end|>",
    "gemma3": "<start_of_image>",
    "gemma4": "<|image|>",
    "lfm2_vl": "<image>",
}
TEMPLATE = (
    "{% for message in messages %}<|open|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}"
    "{{ {'image': 'MARK', 'audio': '<|audio|>', 'text': part.text}[part.type] }}"
    "{% endfor %}{% endif %}<|close|>{% endfor %}"
    "{% if add_generation_prompt %}<|open|>assistant\n{% endif %}"
)
TOWER = {"hidden_size": 32, "intermediate_size": 48, "patch_size": 8}
PLAIN_TOWER = {**TOWER, "num_hidden_layers": 2, "num_attention_heads": 2}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


def tokenizer_of(family):
    learner = ByteLevelBPETokenizer()
    words = [f"{colour} {shape}" for colour in COLOURS for shape in SHAPES]
    text = [*words, "user\nassistant\nWhat is this?"] * 2
    tiles = [f"<|img_row_{row}_col_{column}|>" for row in range(1, 5) for column in range(1, 5)]
    special = ["<pad>", "<|close|>", "<|open|>", *TOKENS[family].values(), *tiles]
    learner.train_from_iterator(text, VOCABULARY, special_tokens=special, show_progress=False)
    learner.add_tokens([f"[{id_}]" for id_ in range(learner.get_vocab_size(), VOCABULARY)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=learner._tokenizer,
        pad_token="<pad>",
        eos_token="<|close|>",
        extra_special_tokens=TOKENS[family],
        model_input_names=["input_ids", "attention_mask"],
    )


def text_side(**settings):
    tokens = {"vocab_size": VOCABULARY, "eos_token_id": 1, "pad_token_id": 0}
    return copy.deepcopy({**SHAPE, "max_position_embeddings": 1024, **settings, **tokens})


def qwen(family, tokenizer):
    tower = {**TOWER, "depth": 2, "num_heads": 2, "out_hidden_size": 64}
    tower |= {"num_position_embeddings": 36}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_interleaved": True}
    if family == "qwen3_vl":
        text = text_side(head_dim=16, rope_parameters={**rope, "mrope_section": [4, 2, 2]})
        tower["deepstack_visual_indexes"] = [0]
    else:
        rope |= {"mrope_section": [3, 3, 2], "partial_rotary_factor": 0.5}
        text = text_side(**MIXED["qwen3_5"][1], rope_parameters=rope)
    ids = {f"{name}_id": tokenizer.vocab[token] for name, token in QWEN_TOKENS.items()}
    size = {"shortest_edge": 32 * 32, "longest_edge": 96 * 96}
    pictures = hf.Qwen2VLImageProcessor(size=size, patch_size=8, **HALVES)
    processor = hf.Qwen3VLProcessor(pictures, tokenizer, hf.Qwen3VLVideoProcessor())
    return {"text_config": text, "vision_config": tower, **ids}, processor


def gemma3(_, tokenizer):
    ids = {f"{name}_index": tokenizer.vocab[token] for name, token in TOKENS["gemma3"].items()}
    config = {"text_config": text_side(**MIXED["gemma3"][1]), "mm_tokens_per_image": 9, **ids}
    config["vision_config"] = {**PLAIN_TOWER, "image_size": 48, "vision_use_head": False}
    pictures = hf.Gemma3ImageProcessor(size={"height": 48, "width": 48}, **HALVES)
    return config, hf.Gemma3Processor(pictures, tokenizer, image_seq_length=9)


def gemma4(_, tokenizer):
    ids = {f"{name}_id": tokenizer.vocab[token] for name, token in TOKENS["gemma4"].items()}
    ids["eoa_token_index"] = ids.pop("eoa_token_id")
    text = text_side(**MIXED["gemma4"][1], use_bidirectional_attention="vision")
    text["vocab_size_per_layer_input"] = VOCABULARY
    tower = {**PLAIN_TOWER, "num_key_value_heads": 2, "head_dim": 16, "standardize": True}
    tower |= {"position_embedding_size": 256, "use_clipped_linears": True}
    ear = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    ear |= {"subsampling_conv_channels": [128, 8], "output_proj_dims": 48}
    pictures = hf.Gemma4ImageProcessor(patch_size=8, max_soft_tokens=70)
    sounds, films = hf.Gemma4AudioFeatureExtractor(), hf.Gemma4VideoProcessor()
    processor = hf.Gemma4Processor(sounds, pictures, tokenizer, films)
    return {"text_config": text, "vision_config": tower, "audio_config": ear, **ids}, processor


def lfm2_vl(_, tokenizer):
    config = {"text_config": text_side(num_hidden_layers=3, full_attn_idxs=[1])}
    config["vision_config"] = {**PLAIN_TOWER, "num_patches": 36, "vision_use_head": False}
    config |= {"image_token_id": tokenizer.vocab["<image>"], "projector_hidden_size": 40}
    sizes = {"encoder_patch_size": 8, "tile_size": 64, "max_tiles": 4}
    pictures = hf.Lfm2VlImageProcessor(min_image_tokens=4, max_image_tokens=16, **sizes)
    return config, hf.Lfm2VlProcessor(pictures, tokenizer)


def save_sighted(family, folder):
    """Returns the model and its processor."""
    build = {"gemma3": gemma3, "gemma4": gemma4, "lfm2_vl": lfm2_vl}.get(family, qwen)
    settings, processor = build(family, tokenizer_of(family))
    processor.chat_template = TEMPLATE.replace("MARK", MARKS[family])
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(hf.AutoConfig.for_model(family, **settings))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() == 1:
                parameter += 0.2 * torch.randn_like(parameter) - 4 * name.endswith("A_log")
            elif "language_model" not in name and name != "lm_head.weight":
                parameter.normal_(std=parameter[0].numel() ** -0.5)
        for name, buffer in model.named_buffers():
            if name.endswith(("_min", "_max")):
                buffer.fill_(2.5 if name.endswith("max") else -2.0)
            if name.endswith(("std_bias", "std_scale")):
                buffer.normal_(float(name.endswith("scale")), 0.2)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


def photo(width, height):
    """Smooth colours, with some grain."""
    random = np.random.default_rng(width * height)
    coarse = Image.fromarray(random.integers(30, 225, (5, 6, 3), np.uint8))
    smooth = np.array(coarse.resize((width, height), Image.Resampling.BILINEAR))
    return Image.fromarray((smooth + random.integers(-20, 20, smooth.shape)).astype(np.uint8))
