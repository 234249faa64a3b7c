"""The server through OpenAI's own client, with transformers for what it should say."""

import json
import random
import socket
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jsonschema
import numpy as np
import openai
import pytest
import torch
from serving import CHAT_ROUTES, CONTEXT, DIRECT, Served, chat_body, save_chat_model, serve
from support import command, error_of

QUESTION = [{"role": "user", "content": "Who may copy the Work?"}]
WEATHER = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}, "days": {"type": "boolean"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": WEATHER}} for name in "ab"]
SCHEMAS = [
    WEATHER,
    {"type": "array", "items": {"type": "integer", "minimum": -3, "maximum": 120}, "maxItems": 4},
    {"type": "string", "minLength": 2, "maxLength": 9},
    {
        "$defs": {"tree": {"anyOf": [{"type": "null"}, {"$ref": "#"}]}},
        "type": "object",
        "properties": {"naïve": {"const": 'a"b'}, "next": {"$ref": "#/$defs/tree"}},
        "required": ["naïve", "next"],
        "additionalProperties": False,
    },
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("chat")


@pytest.fixture(scope="module")
def reference(folder: Path) -> Any:
    return save_chat_model(folder)


@pytest.fixture(scope="module")
def served(folder: Path, reference: Any) -> Iterator[Served]:
    with serve(folder, "--sequences", 8, "--cache-tokens", 1024, "--threads", 1) as served:
        yield served


@pytest.fixture(scope="module")
def client(served: Served) -> Iterator[openai.OpenAI]:
    with served.client() as client:
        yield client


def greedy(reference: Any, ids: list[int], count: int) -> str:
    model, tokenizer = reference
    output = model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)
    return str(tokenizer.decode(output[0, len(ids) :], skip_special_tokens=True))


def chat(client: openai.OpenAI, **settings: Any) -> Any:
    defaults = {"model": "any", "messages": QUESTION, "max_tokens": 12, "temperature": 0}
    return client.chat.completions.create(**{**defaults, **settings})


def open_request(served: Served, route: str = "completions", **body: object) -> socket.socket:
    """Sends a request, and reads nothing."""
    start = {"prompt": "a"} if route == "completions" else {}
    text = json.dumps({**start, "ignore_eos": True, **body})
    connection = socket.create_connection(("127.0.0.1", int(served.url.rpartition(":")[2])))
    head = f"POST /v1/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}"
    connection.sendall(f"{head}\r\n\r\n{text}".encode())
    return connection


def test_models_health_and_the_page(served: Served, client: openai.OpenAI) -> None:
    assert [model.id for model in client.models.list()] == [served.name]
    assert client.models.retrieve(served.name).id == served.name
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("another")
    assert served.send("/health")[1]["status"] == "ok"
    assert DIRECT.open(served.url).read().startswith(b"<!doctype html>")


def test_completions(client: openai.OpenAI, reference: Any) -> None:
    prompts = ["The Work", "any Derivative"]
    ids = [reference[1].encode(prompt) for prompt in prompts]
    expected = [greedy(reference, each, 16) for each in ids]
    reply = client.completions.create(model="any", prompt=prompts, temperature=0)
    assert [choice.text for choice in reply.choices] == expected
    assert reply.usage
    assert reply.usage.prompt_tokens == sum(map(len, ids))

    chunks = [*client.completions.create(model="any", prompt=ids[0], temperature=0, stream=True)]
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected[0]
    assert chunks[-1].choices[0].finish_reason == "length"
    stop = next(part for part in expected[0][3:] if part.isascii())
    stopped = client.completions.create(
        model="any", prompt=ids[0], temperature=0, stop=stop
    ).choices
    assert (stopped[0].text, stopped[0].finish_reason) == (expected[0].partition(stop)[0], "stop")


def test_chat_with_streaming_usage_and_reuse(client: openai.OpenAI, reference: Any) -> None:
    ids = reference[1].apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    reply = chat(client)
    assert reply.choices[0].message.content == greedy(reference, ids, 12)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(ids), 12)

    *chunks, last = chat(client, stream=True, stream_options={"include_usage": True})
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(each.choices[0].delta.content for each in chunks) == greedy(reference, ids, 12)
    assert last.usage.prompt_tokens_details.cached_tokens == (len(ids) - 1) // 16 * 16 > 0

    first, again = (chat(client, n=2, temperature=1, seed=4).choices for _ in range(2))
    assert first == again
    assert first[0].message.content != first[1].message.content


def test_log_probabilities(client: openai.OpenAI, reference: Any) -> None:
    model, tokenizer = reference
    ids = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    expected = model(torch.tensor([ids])).logits[0, -1].log_softmax(-1).topk(3).values.tolist()
    choice = chat(client, logprobs=True, top_logprobs=3).choices[0]
    scores = choice.logprobs.content
    assert [each.logprob for each in scores[0].top_logprobs] == pytest.approx(expected, abs=1e-4)
    spelled = b"".join(bytes(score.bytes) for score in scores)
    assert spelled.decode(errors="replace") == choice.message.content
    chunks = chat(client, logprobs=True, stream=True)
    streamed = [score.logprob for each in chunks for score in each.choices[0].logprobs.content]
    assert streamed == pytest.approx([score.logprob for score in scores], abs=1e-4)

    legacy: Any = client.completions.create(model="any", prompt=ids, temperature=0, logprobs=1)
    assert legacy.choices[0].logprobs.token_logprobs[0] == pytest.approx(expected[0], abs=1e-4)


def test_embeddings(client: openai.OpenAI, reference: Any) -> None:
    model, tokenizer = reference
    hidden = model.model(torch.tensor([tokenizer.encode("The Work")])).last_hidden_state[0].mean(0)
    expected = (hidden / hidden.norm()).detach().numpy()
    for settings in ({}, {"encoding_format": "float"}):
        reply = client.embeddings.create(model="any", input=["other", "The Work"], **settings)
        np.testing.assert_allclose(reply.data[1].embedding, expected, atol=1e-5)
    assert len(client.embeddings.create(model="any", input=["a"] * 2048).data) == 2048
    with pytest.raises(openai.BadRequestError, match="over 2048 inputs"):
        client.embeddings.create(model="any", input=["a"] * 2049)


def test_tool_calls(client: openai.OpenAI) -> None:
    named = {"type": "function", "function": {"name": "b"}}
    forced: Any = {
        "tools": TOOLS,
        "tool_choice": named,
        "max_tokens": 150,
        "reasoning_effort": "none",
    }
    forced["frequency_penalty"] = 2  # Against a long run of white space.
    choice = chat(client, **forced).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "b")
    jsonschema.validate(json.loads(call.function.arguments), WEATHER)

    chunks = [*chat(client, **forced, stream=True)]
    assert not any(chunk.choices[0].delta.content for chunk in chunks)
    pieces = [it for chunk in chunks for it in chunk.choices[0].delta.tool_calls or []]
    assert "".join(it.function.arguments for it in pieces) == call.function.arguments

    result = {"role": "tool", "tool_call_id": call.id, "content": "rain"}
    later = chat(client, tools=TOOLS, messages=[*QUESTION, choice.message, result])
    assert later.choices[0].message.content


def test_each_of_200_constrained_replies_that_finishes_validates(client: openai.OpenAI) -> None:
    def finishes(seed: int) -> bool:
        schema = SCHEMAS[seed % len(SCHEMAS)]
        shape = {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
        settings = {"temperature": 1, "seed": seed, "max_tokens": 200, "reasoning_effort": "none"}
        reply = chat(client, response_format=shape, **settings)
        if reply.choices[0].finish_reason == "stop":
            jsonschema.validate(json.loads(reply.choices[0].message.content), schema)
        return bool(reply.choices[0].finish_reason == "stop")

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(finishes, range(200))) > 150


def test_every_name_for_a_grammar_is_obeyed(client: openai.OpenAI) -> None:
    grammar, choices, schema = 'root ::= "1" | "23"', ["1", "23"], {"enum": [1, 23]}
    fields = [{"grammar": grammar}, {"guided_grammar": grammar}, {"guided_choice": choices}]
    fields += [
        {"guided_json": schema},
        {"guided_json": json.dumps(schema)},
        {"json_schema": schema},
    ]
    for key, value in {"grammar": grammar, "choice": choices, "json": schema}.items():
        fields.append({"structured_outputs": {key: value}})
    for extra in fields:
        reply = chat(client, extra_body=extra, reasoning_effort="none")
        assert reply.choices[0].message.content.strip() in choices, extra

    loose = {"name": "it", "schema": {"type": "object", "minProperties": 2}}
    shape = {"type": "json_schema", "json_schema": loose}
    raw = chat(client.with_raw_response, response_format=shape)
    assert raw.headers["X-Unenforced-Keywords"] == "minProperties"
    with pytest.raises(openai.BadRequestError, match=r"strict.*minProperties"):
        chat(client, response_format={**shape, "json_schema": {**loose, "strict": True}})


def test_an_echo_has_the_prompts_scores(client: openai.OpenAI, reference: Any) -> None:
    model, tokenizer = reference
    text = "The naïve Work " * 12
    ids = tokenizer.encode(text)
    rows = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    expected = [
        None,
        *(pytest.approx(rows[i, it].item(), abs=1e-4) for i, it in enumerate(ids[1:])),
    ]
    request: Any = {"model": "", "echo": True, "logprobs": 1, "temperature": 0}
    for choice in client.completions.create(prompt=[ids, ids], max_tokens=0, **request).choices:
        assert (choice.text, choice.logprobs.token_logprobs) == (text, expected)
        best = [max(it.values()) for it in choice.logprobs.top_logprobs[1:]]
        assert best == pytest.approx(rows[:-1].max(-1).values.tolist(), abs=1e-4)

    chunks = [*client.completions.create(prompt=text, max_tokens=3, stream=True, **request)]
    assert "".join(it.choices[0].text for it in chunks) == text + greedy(reference, ids, 3)
    scores = [score for it in chunks for score in it.choices[0].logprobs.token_logprobs]
    assert scores[:-3] == expected
    # A harness drops the last score, so an end token has to have one.
    ended = client.completions.create(prompt=text, max_tokens=1, logit_bias={"1": 100}, **request)
    end_score = pytest.approx(rows[-1, 1].item(), abs=1e-4)
    assert ended.choices[0].logprobs.token_logprobs == [*expected, end_score]


def test_a_bias_moves_a_logit_by_its_amount(folder: Path, reference: Any, device: str) -> None:
    model, tokenizer = reference
    ids = tokenizer.encode("The Work")
    values, (first, second) = model(torch.tensor([ids])).logits[0, -1].topk(2)
    lead = (values[0] - values[1]).item()
    with serve(folder, device=device) as served, served.client() as client:
        for token, bias, winner in [
            (second, lead + 0.02, second),
            (second, lead - 0.02, first),
            (first, -lead - 0.02, second),
            (first, -lead + 0.02, first),
        ]:
            request: Any = {"prompt": ids, "max_tokens": 1, "logit_bias": {str(token.item()): bias}}
            reply = client.completions.create(model="", temperature=0, **request)
            assert reply.choices[0].text == tokenizer.decode(winner)


def test_a_final_message_is_continued(
    served: Served, client: openai.OpenAI, reference: Any
) -> None:
    messages: Any = [*QUESTION, {"role": "assistant", "content": "You may"}]
    ids = reference[1].apply_chat_template(messages, continue_final_message=True)["input_ids"]
    extra = {"continue_final_message": True, "add_generation_prompt": False}
    reply = chat(client, messages=messages, extra_body=extra)
    expected = greedy(reference, ids, 12)
    assert (reply.usage.prompt_tokens, reply.choices[0].message.content) == (len(ids), expected)
    with served.anthropic_client() as other:
        greedily = {"temperature": 0}
        reply = other.messages.create(
            model="", messages=messages, max_tokens=12, extra_body=greedily
        )
        assert reply.content[0].text == expected
    with pytest.raises(openai.BadRequestError, match="last message of the assistant's"):
        chat(client, extra_body=extra)


def test_tokens_both_ways(served: Served, reference: Any) -> None:
    def send(path: str, **body: object) -> Any:
        return served.send(path, json.dumps(body).encode())[1]

    text = "The naïve Work " * 300
    ids = reference[1].encode(text)
    assert send("/tokenize", prompt=text) == {
        "tokens": ids,
        "count": len(ids),
        "max_model_len": CONTEXT,
    }
    assert send("/tokenize", content=text)["tokens"] == ids
    assert send("/detokenize", tokens=ids) == {"prompt": text, "content": text}
    prompt = reference[1].apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    assert send("/tokenize", messages=QUESTION)["tokens"] == prompt
    assert "from 0 to 399" in send("/detokenize", tokens=[400])["error"]["message"]


def test_batched_greedy_replies_equal_solo_ones(folder: Path, reference: Any, device: str) -> None:
    prompts = [[2 + (i * j) % 390 for j in range(1 + 9 * i)] for i in range(12)]
    with serve(folder, "--sequences", 8, device=device) as served, served.client() as client:
        batched = client.completions.create(model="any", prompt=prompts, temperature=0).choices
        for prompt, choice in zip(prompts, batched, strict=True):
            solo = client.completions.create(model="any", prompt=prompt, temperature=0).choices[0]
            assert choice.text == solo.text == greedy(reference, prompt, 16)


BAD_BODIES = {
    b"": "JSON",
    b'{"prompt": "\xff"}': "JSON",
    b"[]": "the request",
    b"{}": "lacks a prompt",
    b'{"prompt": [400]}': "prompt",
    b'{"prompt": "a", "max_tokens": -1}': "max_tokens",
    b'{"prompt": "a", "top_p": 2}': "top-p",
    b'{"prompt": "a", "logit_bias": {"400": 2}}': "logit_bias",
    b'{"prompt": "a", "logit_bias": {"1": 101}}': "from -100 to 100",
    b'{"prompt": "a", "guided_choice": ["a"], "json_schema": {}}': "another grammar",
    b'{"prompt": "a", "grammar": "root ::= other"}': "other",
    b"[" * 65: "nested over 64",
    json.dumps({"prompt": [2] * 600}).encode(): f"600 tokens and the context is {CONTEXT}",
}


def test_errors_have_openais_form_and_name_their_cause(served: Served) -> None:
    for body, cause in BAD_BODIES.items():
        status, reply = served.send("/v1/completions", body)
        assert (status, reply["error"]["type"]) == (400, "invalid_request_error"), body
        assert cause in reply["error"]["message"]
    assert served.send("/v1/nothing")[0] == served.send("/a/b/c/d/e/f")[0] == 404
    assert served.send("/v1/completions")[0] == 405
    assert served.send("/v1/completions", b" " * (9 << 20))[0] == 413
    assert served.send("/v1/models", Origin="https://example.com")[0] == 403
    assert served.send("/v1/models", Host="example.com")[0] == 403


def test_a_key_a_full_queue_and_clients_that_leave(tmp_path: Path) -> None:
    save_chat_model(tmp_path, context=100_000)
    flags = ["--sequences", 1, "--queue", 1, "--context", 100_000, "--threads", 1]
    with serve(tmp_path, *flags) as served, served.client() as client, ExitStack() as stack:
        running = stack.enter_context(open_request(served, max_tokens=99_000, stream=True))
        served.wait_for(running=1)
        with open_request(served, max_tokens=99_000):
            served.wait_for(running=1, waiting=1)
            with pytest.raises(openai.RateLimitError):
                chat(client)
        served.wait_for(running=1)
        with ThreadPoolExecutor(1) as pool:
            patient = pool.submit(chat, client)
            served.wait_for(running=1, waiting=1)
            running.close()
            assert patient.result().usage.completion_tokens == 12
        port = served.url.rpartition(":")[2]
        assert "it is taken" in error_of("serve", tmp_path, "--port", port, "--device", "cpu")

    with serve(tmp_path, "--api-key", "secret") as served:
        with served.client("wrong") as client, pytest.raises(openai.AuthenticationError):
            chat(client)
        with served.client("secret") as client:
            assert chat(client).choices


@pytest.mark.measures_memory
def test_2000_mixed_requests_leak_nothing(served: Served) -> None:
    def request(seed: int) -> None:
        chooser = random.Random(seed)
        prompt = [chooser.randrange(2, 6) for _ in range(chooser.randrange(1, 90))]
        if seed % 5 == 0:
            assert served.send("/v1/completions", chooser.choice([*BAD_BODIES]))[0] == 400
        elif seed % 5 == 1:
            with open_request(served, prompt=prompt, max_tokens=400, stream=seed % 2 == 0) as it:
                it.recv(300 if seed % 4 == 0 else 0)
        elif seed % 5 == 2:
            assert served.send("/v1/embeddings", json.dumps({"input": prompt}).encode())[0] == 200
        elif seed % 5 == 3:
            route = chooser.choice(CHAT_ROUTES)
            function = {"name": f"tool{seed % 7}", "parameters": {}, "input_schema": {}}
            kind = "custom" if route == "messages" else "function"
            tools = [{"type": kind, **({"function": function} if "/" in route else function)}]
            asked = chat_body(route, str(seed), tools=tools, max_tokens=6)
            if seed % 3 == 0:
                with open_request(served, route, **asked | {"max_tokens": 200}, stream=True) as it:
                    assert it.recv(12) == b"HTTP/1.1 200"
            else:
                assert served.send(f"/v1/{route}", json.dumps(asked).encode())[0] == 200
        else:
            shape = {"type": "json_object" if seed % 3 == 0 else "text"}
            body = {"prompt": prompt, "max_tokens": 6, "logprobs": 1, "response_format": shape}
            assert served.send("/v1/completions", json.dumps(body).encode())[0] == 200

    sizes = []
    with ThreadPoolExecutor(12) as pool:
        for seeds in (range(500), range(500, 2000)):
            list(pool.map(request, seeds))
            health = served.wait_for(running=0)
            assert health["free_cache_tokens"] == health["cache_tokens"]
            sizes.append(served.resident_bytes())
    print("resident MiB after 500 and 2,000:", [size / 2**20 for size in sizes])
    assert sizes[1] < sizes[0] + (8 << 20)


def test_the_chat_command_keeps_a_conversation(folder: Path, reference: Any) -> None:
    flags = ["--device", "cpu", "--temperature", 0, "-n", 4, "--system", "Be brief.", "--json"]
    output = subprocess.run(
        command("chat", folder, *flags), input=b"one\r\ntwo\n/reset\none", capture_output=True
    )
    first, second, third = map(json.loads, output.stdout.splitlines())
    messages = [{"role": "system", "content": "Be brief."}]
    for question, reply in (("one", first), ("two", second)):
        messages.append({"role": "user", "content": question})
        ids = reference[1].apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert reply["text"] == greedy(reference, ids, 4)
        messages.append({"role": "assistant", "content": reply["text"]})
    assert second["reused_tokens"] >= 16
    assert third["text"] == first["text"]
