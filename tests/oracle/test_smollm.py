"""A real chat model against transformers."""

import pytest
import torch
from support import run_json
from text_support import SMOLLM
from transformers import AutoModelForCausalLM, AutoTokenizer


@pytest.mark.hub
def test_a_greedy_answer_is_that_of_transformers() -> None:
    question = "Name three rivers in Europe, and say where each one ends."
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    model = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    messages = [{"role": "user", "content": question}]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    output = model.generate(**inputs, max_new_tokens=40, do_sample=False)
    expected = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    flags = ["-p", question, "-n", 40, "--temperature", 0, "--device", "cpu"]
    assert run_json("chat", SMOLLM, *flags)["text"] == expected
    assert run_json("chat", SMOLLM, *flags, "--speculate", 3)["text"] == expected
