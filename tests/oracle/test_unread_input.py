"""What a model's files say is followed, refused or named, and none of it reaches a terminal raw."""

import json
import os
import pty
import shutil
import subprocess

import gguf
import pytest
import torch
from gguf_support import rewrite
from peft import LoraConfig, PeftModel, get_peft_model
from support import (
    command,
    edit_json,
    error_of,
    ingot_ids,
    ingot_logits,
    largest_difference,
    run,
    run_json,
    torch_logits,
)
from test_fine_tuning import save_chat_model
from test_text_tokenizers import write_gguf
from text_support import PLAIN_PIECES, family_tokenizer, random_texts
from transformers import AutoModelForCausalLM

from families import MIXED, VARIANTS, random_model

IDS = [(7 * index) % 200 for index in range(50)]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("base"))


@pytest.fixture
def copy(base, tmp_path):
    return shutil.copytree(base, tmp_path / "copy")


def renamed(file, key, other):
    file.write_bytes(file.read_bytes().replace(key.encode(), other.encode()))
    return file


def notes_of(model, *flags):
    return run(
        "logits", model, "--ids", 1, "--out", os.devnull, "--device", "cpu", "--json", *flags
    ).stderr


@pytest.mark.parametrize("variant", [*VARIANTS, *MIXED])
def test_every_key_that_transformers_and_we_write_is_known(variant, tmp_path):
    random_model(variant).save_pretrained(tmp_path / "theirs")
    assert notes_of(tmp_path / "theirs") == ""
    for name in ["ours", "ours.gguf"]:
        run("convert", tmp_path / "theirs", tmp_path / name)
        assert notes_of(tmp_path / name) == ""


def test_a_new_key_is_named(copy, tmp_path):
    run("convert", copy, tmp_path / "a.gguf")
    changed = renamed(tmp_path / "a.gguf", "qwen3.vocab_size", "qwen3.novel_gain")
    assert "qwen3.novel_gain is not known" in notes_of(changed)
    rope = json.loads((copy / "config.json").read_text())["rope_parameters"]
    edit_json(
        copy / "config.json",
        novel_gain=2,
        rope_parameters={**rope, "novel": False},
        unsloth_fixed=True,
    )
    notes = notes_of(copy).splitlines()
    assert len(notes) == 2
    assert "novel_gain is 2, which is not known" in notes[0]
    assert "rope_parameters.novel is false" in notes[1]


def test_settings_for_generation_that_are_not_followed_are_named_and_kept(copy, tmp_path):
    settings = {
        "suppress_tokens": [5],
        "bad_words_ids": [[6, 7]],
        "min_new_tokens": 3,
        "num_beams": 2,
    }
    edit_json(copy / "generation_config.json", **settings, typical_p=1.0, max_new_tokens=9)
    run("convert", copy, tmp_path / "a.gguf")
    run("convert", tmp_path / "a.gguf", tmp_path / "again")
    for model in [copy, tmp_path / "a.gguf", tmp_path / "again"]:
        notes = notes_of(model)
        assert len(notes.splitlines()) == len(settings)
        assert all(name in notes for name in settings)
    assert (
        settings.items()
        <= json.loads((tmp_path / "again/generation_config.json").read_text()).items()
    )


def test_yarn_that_is_added_to_a_config_lengthens_its_context(tmp_path):
    random_model("qwen3", max_position_embeddings=16).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
    config["rope_scaling"] = {
        "rope_type": "yarn",
        "factor": 4.0,
        "original_max_position_embeddings": 16,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    expected = torch_logits(AutoModelForCausalLM.from_pretrained(tmp_path), IDS)
    assert largest_difference(ingot_logits(tmp_path, IDS), expected) < 1e-4


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "change",
    [
        {"target_modules": ["q_proj"]},
        {"target_modules": r".*\.0\.self_attn\.(q|v)_proj"},
        {"exclude_modules": ["self_attn.v_proj"]},
        {"layers_to_transform": [1]},
    ],
)
def test_an_adapter_that_is_narrowed_by_hand_gives_peft_s_logits(change, base, tmp_path):
    torch.manual_seed(0)
    config = LoraConfig(target_modules=["q_proj", "v_proj", "up_proj"], init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(tmp_path)
    assert notes_of(base, "--adapter", tmp_path) == ""
    edit_json(tmp_path / "adapter_config.json", **change)
    expected = torch_logits(
        PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), tmp_path), IDS
    )
    assert (
        largest_difference(ingot_logits(base, IDS, "cpu", "--adapter", tmp_path), expected) < 1e-4
    )
    edit_json(tmp_path / "adapter_config.json", use_novelty=True, use_other=False)
    assert (
        "use_novelty is true, which is not known"
        in notes_of(base, "--adapter", tmp_path).splitlines()[-1]
    )


@pytest.mark.parametrize(
    "name",
    [
        None,
        "default",
        "deepseek-coder",
        "deepseek-v3",
        "falcon",
        "gpt-4o",
        "glm4",
        "mpt",
    ],
)
def test_llama_cpp_s_other_ways_of_splitting_give_its_ids(name, tmp_path):
    model = json.loads(family_tokenizer("gpt2").to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    keys = {"tokenizer_model": "gpt2", "token_merges": [" ".join(it) for it in model["merges"]]}
    file = write_gguf(
        tmp_path / "a.gguf", tokens, **keys, **({"tokenizer_pre": name} if name else {})
    )
    text = "A" + "".join(random_texts([*PLAIN_PIECES, "12345", "`a`", "a=b", "I'M"], 100)) + "."
    flags = ["--stdin", "--ids", "--no-escape", "--log-disable"]
    assert ingot_ids(file, text) == json.loads(
        subprocess.check_output(["llama-tokenize", "-m", file, *flags], input=text.encode())
    )


def test_a_gguf_stops_at_a_token_that_is_spelled_as_an_end(copy, tmp_path):
    edit_json(copy / "tokenizer_config.json", eos_token="<|start|>")
    run("convert", copy, tmp_path / "a.gguf")
    # Other writers do not list all of them.
    changed = renamed(tmp_path / "a.gguf", "ingot.end_token_ids", "general.end_token_x")
    run("convert", changed, tmp_path / "folder")
    assert json.loads((tmp_path / "folder/config.json").read_text())["eos_token_id"] == [256, 257]


@pytest.mark.parametrize("name", ["model.safetensors", "model.gguf"])
def test_weights_from_a_broken_download_are_named(name, copy):
    run("convert", copy, copy / "model.gguf")
    model, whole = copy / name if name.endswith(".gguf") else copy, (copy / name).read_bytes()
    half = whole[: len(whole) // 2]
    (copy / name).write_bytes(half.ljust(len(whole), b"\0"))
    assert f"{name} ends in zeros" in notes_of(model)
    (copy / name).write_bytes(half + whole)
    assert f"{name} is damaged" in error_of("inspect", model)


@pytest.mark.parametrize("variant", MIXED)
def test_untrained_norms_are_no_broken_download(variant, tmp_path):
    random_model(variant).config.save_pretrained(tmp_path)
    run("convert", tmp_path / "config.json", tmp_path / "drawn", "--random")
    assert "ends in zeros" not in run("inspect", tmp_path / "drawn").stderr


def test_merges_that_are_cut_short_are_named(tmp_path):
    family_tokenizer("gpt2").model.save(str(tmp_path))
    assert run("tokenize", tmp_path, "-p", "a").stderr == ""
    lines = (tmp_path / "merges.txt").read_text().splitlines(keepends=True)
    (tmp_path / "merges.txt").write_text("".join(lines[:-20]))
    assert "merges.txt looks cut short" in run("tokenize", tmp_path, "-p", "a").stderr


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    subprocess.run(command(*arguments), stdout=theirs, stderr=theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    return shown


def test_nothing_from_a_model_or_a_file_drives_the_terminal(base, tmp_path):
    escape, spelled = "\x1b]0;x\x07\u009b", r"\u001b]0;x\u0007\u009b"
    (tmp_path / "grammar").write_text(r'root ::= "\x1b]0;x\x07\u009b"')
    reply = ["run", base, "--grammar", tmp_path / "grammar", "--device", "cpu"]
    assert run_json(*reply)["text"] == run(*reply).stdout.strip("\n") == escape
    run("convert", base, tmp_path / "a.gguf")
    named = rewrite(
        tmp_path / "a.gguf",
        tmp_path / "b.gguf",
        {"tokenizer.ggml.merges": ["a b"]},
        {escape: (torch.ones(4).numpy(), gguf.GGMLQuantizationType.F32)},
    )
    for line in [
        reply,
        [*reply, "--json"],
        ["run", named, "--device", "cpu"],
        ["inspect", tmp_path / escape],
        ["convert", base, tmp_path / escape],
    ]:
        shown = on_a_terminal(*line)
        assert spelled in shown
        assert not {"\x07", "\u009b"} & set(shown)
