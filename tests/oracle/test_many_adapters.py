"""Adapters that requests choose among, and llama.cpp's files of adapters, against PEFT."""

import copy
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf_support import llama_last_logits
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from support import error_of, ingot_logits, run, torch_logits
from test_families import assert_close
from test_mixed_families import with_tokenizer

PROMPT = "Permission is hereby granted, free of charge, to any person obtaining a copy of this"


def with_lora(base: Any, folder: Path, **settings: Any) -> Any:
    config = LoraConfig(**{"target_modules": "all-linear", "init_lora_weights": False, **settings})
    model = get_peft_model(copy.deepcopy(base), config).eval()
    model.save_pretrained(folder, save_embedding_layers=False)
    return model


def write_gguf_adapter(model: Any, path: Path, architecture: str = "llama") -> None:
    """A llama's file has the two halves of each query and key head in turn."""
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", model.peft_config["default"].lora_alpha)
    for key, tensor in get_peft_model_state_dict(model, save_embedding_layers=False).items():
        module, factor = (
            key.removeprefix("base_model.model.").removesuffix(".weight").rsplit(".", 1)
        )
        values = tensor.numpy()
        if factor == "lora_B" and module.endswith(("q_proj", "k_proj")):
            halves = values.reshape(-1, 2, config.head_dim // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(f"{names.get_name(module)}.weight.{factor.lower()}", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_a_gguf_adapter_gives_what_peft_and_llama_cpp_give(tmp_path):
    base = with_tokenizer("llama3", tmp_path / "base")
    model = with_lora(base, tmp_path / "peft", r=4, lora_alpha=6)
    file, adapter = tmp_path / "base.gguf", tmp_path / "lr=0.1.gguf"
    write_gguf_adapter(model, adapter)
    run("convert", tmp_path / "base", file, "--type", "f32")
    ids, theirs = llama_last_logits(file, PROMPT, "--lora", adapter)
    expected = torch_logits(model, ids)
    assert np.abs(expected - torch_logits(base, ids)).max() > 0.1
    assert_close(theirs, expected[-1])
    for source in (file, tmp_path / "base"):
        assert_close(ingot_logits(source, ids, "cpu", "--adapter", adapter), expected)

    assert "is not an adapter" in error_of("run", file, "--adapter", file)
    write_gguf_adapter(model, adapter, "qwen2")
    assert 'an adapter for "qwen2"' in error_of("run", file, "--adapter", adapter)
    assert "only serve chooses" in error_of("run", file, "--adapter", f"a={adapter}", status=2)
