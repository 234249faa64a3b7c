"""Python gives what the program does."""

import json

import ingot
import numpy as np
import pytest
from scripted import save_scripted_model
from support import ingot_logits, run, run_json
from test_embeddings import TEXTS, small  # noqa: F401 (a fixture)

CALL = '<tool_call>\n{"name": "weigh", "arguments": {"metal": "tin"}}\n</tool_call>'
TOOL = {"type": "function", "function": {"name": "weigh", "parameters": {"type": "object"}}}


def test_logits_and_batches(character_model):
    model = ingot.load(character_model, device="cpu", sequences=2)
    np.testing.assert_allclose(
        model.logits([3, 1, 4]), ingot_logits(character_model, [3, 1, 4]), atol=1e-5
    )
    prompts, greedy = ["the", "of a", "work"], {"max_tokens": 8, "temperature": 0}
    assert model.generate_all(prompts, **greedy) == [model.generate(it, **greedy) for it in prompts]
    with pytest.raises(ingot.Error, match="context"):
        model.generate_all(["the", "a" * 99])
    assert model.generate("the", schema={"enum": ["tin"]}).strip() == '"tin"'


def test_a_call_joins_the_conversation(tmp_path):
    save_scripted_model(tmp_path, {"call": CALL, "answer": "Two kilos."})
    model = ingot.load(tmp_path, device="cpu")
    messages = [{"role": "user", "content": "please call"}]
    messages.append(model.chat(messages, tools=[TOOL], temperature=0))
    (call,) = messages[-1]["tool_calls"]
    assert call["function"]["name"] == "weigh"
    assert json.loads(call["function"]["arguments"]) == {"metal": "tin"}
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": "2 answer"})
    assert model.chat(messages, tools=[TOOL], temperature=0) == {
        "role": "assistant",
        "content": "Two kilos.",
    }


def test_embeddings(small):  # noqa: F811
    folder, peer = small("bert")
    with pytest.warns(UserWarning, match="over 48 tokens"):
        vectors = ingot.load_embedder(folder, device="cpu").embed(TEXTS, prompt_name="query")
    np.testing.assert_allclose(vectors, peer.encode(TEXTS, prompt_name="query"), atol=1e-5)


def test_converting(character_model, prose, tmp_path):
    ingot.convert(character_model, tmp_path / "ours.gguf", type="q4_0", calibrate=prose)
    run("convert", character_model, tmp_path / "its.gguf", "--type", "q4_0", "--calibrate", prose)
    assert (tmp_path / "ours.gguf").read_bytes() == (tmp_path / "its.gguf").read_bytes()
    with pytest.raises(ingot.Error, match='there is no type "q9"'):
        ingot.convert(character_model, tmp_path / "none.gguf", type="q9")


@pytest.mark.parametrize("objective", ["dpo", "distill", "contrastive"])
def test_each_objective(objective, character_model, small, prose, tmp_path):  # noqa: F811
    fields = {"dpo": ["prompt", "chosen", "rejected"], "contrastive": ["anchor", "positive"]}.get(
        objective
    )
    data = tmp_path / "records.jsonl" if fields else prose
    if fields:
        records = [{key: key[: 1 + n % 3] + "etao"[n % 4] for key in fields} for n in range(24)]
        data.write_text("".join(json.dumps(it) + "\n" for it in records))
    base = small("bert")[0] if objective == "contrastive" else character_model
    settings = {"objective": objective, "steps": 3, "batch": 2, "context": 16, "device": "cpu"}
    if objective == "distill":
        settings["teacher"] = character_model
    best = ingot.train(data, tmp_path / "ours", base=base, **settings)
    flags = [word for key, value in settings.items() for word in (f"--{key}", value)]
    report = run_json("train", "--from", base, "--data", data, "--out", tmp_path / "its", *flags)
    assert best["validation_loss"] == report["best_val_loss"]
