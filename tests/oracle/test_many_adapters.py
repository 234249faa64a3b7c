"""Adapters that requests choose among, and llama.cpp's files of adapters, against PEFT."""

import copy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import openai
import pytest
import torch
from gguf_support import llama_last_logits
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from serving import save_chat_model, serve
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


def test_requests_choose_their_adapters_by_model(tmp_path):
    base, tokenizer = save_chat_model(tmp_path / "base")
    models = {
        "base": base,
        "all": with_lora(base, tmp_path / "all", r=8, lora_alpha=16),
        "few": with_lora(base, tmp_path / "few", r=20, use_rslora=True, target_modules=["v_proj"]),
        "file": with_lora(base, tmp_path / "unused", r=2, lora_alpha=3),
    }
    write_gguf_adapter(models["file"], tmp_path / "file.gguf")
    places = {"all": "all", "few": "few", "file": "file.gguf"}
    flags = [f"--adapter={name}={tmp_path / place}" for name, place in places.items()]
    ids = tokenizer(PROMPT).input_ids
    with serve(tmp_path / "base", *flags) as served, ThreadPoolExecutor(8) as threads:
        client = served.client()
        assert [it.id for it in client.models.list()] == list(models)
        assert client.models.retrieve("few").id == "few"

        def ask(name):
            return client.completions.create(
                model=name, prompt=ids, max_tokens=12, temperature=0, logprobs=0
            )

        replies = list(threads.map(ask, 2 * list(models)))
        with pytest.raises(openai.NotFoundError, match="all, few, file"):
            ask("misspelt")
        with pytest.raises(openai.BadRequestError, match="adapter"):
            client.embeddings.create(model="all", input="a")

    for name, reply in zip(2 * list(models), replies, strict=True):
        expected = models[name].generate(
            input_ids=torch.tensor([ids]),
            max_new_tokens=12,
            output_logits=True,
            return_dict_in_generate=True,
        )
        scores = [it[0].log_softmax(0).max().item() for it in expected.logits]
        actual = reply.choices[0].logprobs.token_logprobs
        assert reply.model == name
        assert len(actual) >= len(scores) - 1
        assert actual == pytest.approx(scores[: len(actual)], abs=1e-4), name
