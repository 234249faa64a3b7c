"""Reasoning and tools through the real clients of each protocol, with a model that has a script."""

import json
import subprocess

import anthropic
import openai
import pydantic
import pytest
from scripted import save_scripted_model
from serving import serve
from support import command, error_of, run, run_json
from text_support import ask
from transformers import AutoTokenizer

PLAN = "Both cities, so no <tool_call> yet."
LAST = "Sun in Oslo, and 語 in Lima."


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


SCRIPTS = {
    "both": f"<think>\n{PLAN}\n</think>\n\n|"
    + "\n".join(call("weather", city=it) for it in ("Oslo", "Lima")),
    "more": f"One moment.\n\n{call('tides', city='Lima')}",
    "done": f"<think>Enough.</think>\n{LAST}",
    "open": 'I want { to "muse" first.</think>\n\n|{"city": "Oslo"}',
    "wrong": call("erase", city="Rome"),
}
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
FUNCTIONS = [
    {"name": name, "description": "Tells", "parameters": CITY} for name in ("weather", "tides")
]
TOOLS = [{"type": "function", "function": it} for it in FUNCTIONS]
# Each turn's reasoning, text and calls, and the cue that its results end with.
TURNS = [
    (PLAN, "", [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})], "more"),
    ("", "One moment.", [("tides", {"city": "Lima"})], "done"),
    ("Enough.", LAST, [], None),
]


class Place(pydantic.BaseModel):
    city: str


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("scripted")


@pytest.fixture(scope="module")
def tokenizer(folder):
    return save_scripted_model(folder, SCRIPTS)


@pytest.fixture(scope="module")
def served(folder, tokenizer):
    with serve(folder, "--threads", 1, "--api-key", "key") as served:
        yield served


@pytest.fixture(scope="module")
def client(served):
    with served.client("key") as client:
        yield client


@pytest.fixture(scope="module")
def claude(served):
    with served.anthropic_client("key") as client:
        yield client


@pytest.fixture(scope="module")
def prompt_sizes(tokenizer):
    """Of the loop's prompts, as transformers makes them."""
    messages = [{"role": "system", "content": "Be brief."}, *asked("both")]
    sizes = []
    for _, text, calls, cue in TURNS:
        prompt = tokenizer.apply_chat_template(messages, tools=TOOLS, add_generation_prompt=True)
        sizes.append(len(prompt["input_ids"]))
        made = [{"function": {"name": name, "arguments": it}} for name, it in calls]
        messages.append({"role": "assistant", "content": text, "tool_calls": made})
        messages += [{"role": "tool", "content": f"Fine; {cue}"}] * len(calls)
    return sizes


def asked(cue):
    return [{"role": "user", "content": f"Do {cue}"}]


def chat(client, cue, **settings):
    return client.chat.completions.create(model="", messages=asked(cue), **settings)


def reasoning_of(message):
    return getattr(message, "reasoning_content", None) or ""


@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_in_chats(client, prompt_sizes, streams):
    messages = [{"role": "developer", "content": "Be brief."}, *asked("both")]
    for (reasoning, text, calls, cue), size in zip(TURNS, prompt_sizes, strict=True):
        request = {"model": "", "messages": messages, "tools": TOOLS}
        if streams:
            options = {"include_usage": True}
            with client.chat.completions.stream(**request, stream_options=options) as stream:
                reply = stream.get_final_completion()
        else:
            reply = client.chat.completions.create(**request)
        message, made = reply.choices[0].message, reply.choices[0].message.tool_calls or []
        assert (reasoning_of(message), message.content or "") == (reasoning, text)
        assert [(it.function.name, json.loads(it.function.arguments)) for it in made] == calls
        assert reply.choices[0].finish_reason == ("tool_calls" if calls else "stop")
        assert len({it.id for it in made}) == len(calls)
        assert reply.usage.prompt_tokens == size
        assert bool(reply.usage.completion_tokens_details.reasoning_tokens) == bool(reasoning)
        messages.append(message)
        messages += [
            {"role": "tool", "tool_call_id": it.id, "content": f"Fine; {cue}"} for it in made
        ]


@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_in_responses(client, prompt_sizes, streams):
    items = asked("both")
    tools = [{"type": "function", "strict": False, **it} for it in FUNCTIONS]
    for (reasoning, text, calls, cue), size in zip(TURNS, prompt_sizes, strict=True):
        request = {"model": "", "input": items, "tools": tools, "instructions": "Be brief."}
        if streams:
            events = [*client.responses.create(**request, stream=True)]
            assert [it.sequence_number for it in events] == [*range(len(events))]
            for event in events:
                type(event).model_validate(event.to_dict())
            done = [it.item for it in events if it.type == "response.output_item.done"]
            assert done == events[-1].response.output
            with client.responses.stream(**request) as stream:
                deltas = [it for it in stream if it.type.endswith(".delta")]
                reply = stream.get_final_response()
            written = reasoning + text + "".join(json.dumps(it) for _, it in calls)
            assert "".join(it.delta for it in deltas) == written
        else:
            reply = client.responses.create(**request)
            type(reply).model_validate(reply.to_dict())
        thoughts = [it.content[0].text for it in reply.output if it.type == "reasoning"]
        made = [it for it in reply.output if it.type == "function_call"]
        assert ("".join(thoughts), reply.output_text, reply.status) == (
            reasoning,
            text,
            "completed",
        )
        assert [(it.name, json.loads(it.arguments)) for it in made] == calls
        assert reply.usage.input_tokens == size
        results = [{"call_id": it.call_id, "output": f"Fine; {cue}"} for it in made]
        items = [*items, *reply.output, *({"type": "function_call_output", **it} for it in results)]


@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_in_messages(claude, prompt_sizes, streams):
    messages = asked("both")
    tools = [{"name": it["name"], "description": "Tells", "input_schema": CITY} for it in FUNCTIONS]
    system = [
        {"type": "text", "text": "x-anthropic-billing-header: cch=1"},
        {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}},
    ]
    for (reasoning, text, calls, cue), size in zip(TURNS, prompt_sizes, strict=True):
        request = {"model": "", "messages": messages, "tools": tools, "system": system}
        assert claude.messages.count_tokens(**request).input_tokens == size
        request |= {"max_tokens": 2000, "thinking": {"type": "enabled", "budget_tokens": 1024}}
        if streams:
            with claude.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = claude.messages.create(**request)
            type(reply).model_validate(reply.to_dict())
        made = [it for it in reply.content if it.type == "tool_use"]
        assert "".join(it.thinking for it in reply.content if it.type == "thinking") == reasoning
        assert "".join(it.text for it in reply.content if it.type == "text") == text
        assert [(it.name, it.input) for it in made] == calls
        assert reply.stop_reason == ("tool_use" if calls else "end_turn")
        assert reply.usage.input_tokens + reply.usage.cache_read_input_tokens == size
        result = {"type": "tool_result", "content": [{"type": "text", "text": f"Fine; {cue}"}]}
        messages.append({"role": "assistant", "content": reply.content})
        messages.append(
            {"role": "user", "content": [{**result, "tool_use_id": it.id} for it in made]}
        )


def test_arguments_stream_and_may_be_cut_short(client, claude):
    whole = chat(client, "more", tools=TOOLS).usage.completion_tokens
    starts = set()
    for count in range(1, whole):
        chunks = [*chat(client, "more", tools=TOOLS, max_tokens=count, stream=True)]
        assert chunks[-1].choices[0].finish_reason == "length"
        calls = [it for each in chunks for it in each.choices[0].delta.tool_calls or []]
        if calls or count > whole // 2:
            assert "".join(it.choices[0].delta.content or "" for it in chunks) == "One moment."
        starts.add("".join(it.function.arguments for it in calls))
    assert len(starts) > 3
    assert all('{"city": "Lima"}'.startswith(it) for it in starts)

    cut = client.responses.create(model="", input="Do done", max_output_tokens=4)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (
        claude.messages.create(model="", messages=asked("done"), max_tokens=4).stop_reason
        == "max_tokens"
    )


def test_only_an_offered_tool_is_called_and_only_as_often_as_allowed(client, claude):
    for made in chat(client, "wrong", tools=TOOLS).choices[0].message.tool_calls:
        assert made.function.name in ("weather", "tides")
        assert json.loads(made.function.arguments)["city"] in ("Oslo", "Lima")
    assert (
        len(
            chat(client, "both", tools=TOOLS, parallel_tool_calls=False)
            .choices[0]
            .message.tool_calls
        )
        == 1
    )
    unasked = chat(client, "more", tools=TOOLS, tool_choice="none").choices[0].message
    assert (unasked.content, unasked.tool_calls) == (SCRIPTS["more"], None)
    tools = [{"name": it["name"], "input_schema": CITY} for it in FUNCTIONS]
    named = {"type": "tool", "name": "tides"}
    reply = claude.messages.create(
        model="", messages=asked("both"), max_tokens=200, tools=tools, tool_choice=named
    )
    assert [(it.type, getattr(it, "name", "")) for it in reply.content] == [
        ("thinking", ""),
        ("tool_use", "tides"),
    ]


def test_a_format_follows_the_reasoning_in_each_protocol(client, claude):
    reply = client.chat.completions.parse(model="", messages=asked("open"), response_format=Place)
    assert reasoning_of(reply.choices[0].message) == 'I want { to "muse" first.'
    oslo = Place(city="Oslo")
    assert reply.choices[0].message.parsed == oslo
    assert (
        client.responses.parse(model="", input="Do open", text_format=Place).output_parsed == oslo
    )
    reply = claude.messages.parse(
        model="", messages=asked("open"), max_tokens=99, output_format=Place
    )
    assert reply.parsed_output == oslo

    both = {
        "tools": TOOLS,
        "response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": CITY}},
    }
    assert len(chat(client, "both", **both).choices[0].message.tool_calls) == 2
    assert chat(client, "open", **both).choices[0].message.content == '{"city": "Oslo"}'


def test_a_budget_an_effort_and_stop_strings(client, claude):
    reply = chat(client, "open", extra_body={"thinking_token_budget": 2, "guided_choice": ["no"]})
    assert (reasoning_of(reply.choices[0].message), reply.choices[0].message.content) == (
        "I want",
        "no",
    )
    assert not reasoning_of(chat(client, "open", reasoning_effort="none").choices[0].message)
    reply = claude.messages.create(
        model="", messages=asked("done"), max_tokens=99, stop_sequences=["ough", " and"]
    )
    assert (reply.content[0].thinking, reply.content[1].text) == ("Enough.", "Sun in Oslo,")
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", " and")


def test_each_protocol_has_its_own_errors(served, client, claude):
    with (
        served.anthropic_client("wrong") as other,
        pytest.raises(anthropic.AuthenticationError) as error,
    ):
        other.messages.create(model="", messages=asked("done"), max_tokens=1)
    assert error.value.body["error"]["type"] == "authentication_error"
    assert served.send("/tokenize", b'{"prompt": "a"}')[0] == 401
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    long = [{"role": "user", "content": "a" * 3000}]
    for settings, cause in [
        ({"messages": [{"role": "user", "content": [image]}]}, "image"),
        ({"messages": long}, "prompt is too long"),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, "bash_20250124"),
        ({"tool_choice": {"type": "any"}}, "no tools"),
    ]:
        with pytest.raises(anthropic.BadRequestError, match=cause) as error:
            claude.messages.create(
                **{"model": "", "messages": asked("a"), "max_tokens": 1, **settings}
            )
        assert error.value.body["type"] == "error"
    assert claude.messages.count_tokens(model="", messages=long).input_tokens > 3000
    for settings, cause in [
        ({"previous_response_id": "resp_1"}, "nothing is stored"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"background": True}, "background"),
        ({"text": {"verbosity": "low"}}, "verbosity"),
        ({"input": [{"role": "robot", "content": "a"}]}, "robot"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            client.responses.create(**{"model": "", "input": "a", **settings})


def test_inline_reasoning_another_template_and_guesses(folder, tokenizer, tmp_path):
    path = tmp_path / "own.jinja"
    path.write_text("{{ eos_token }}" + tokenizer.chat_template)
    flags = ["--reasoning", "inline", "--chat-template", path, "--draft", folder, "--threads", 1]
    with serve(folder, *flags) as served, served.client() as client:
        reply = chat(client, "done", tools=TOOLS)
        assert reply.choices[0].message.content == SCRIPTS["done"]
        ids = tokenizer.apply_chat_template(asked("done"), tools=TOOLS, add_generation_prompt=True)
        assert reply.usage.prompt_tokens == len(ids["input_ids"]) + 1
        assert len(chat(client, "both", tools=TOOLS).choices[0].message.tool_calls) == 2
        made = chat(client, "wrong", tools=TOOLS).choices[0].message.tool_calls
        assert made[0].function.name in ("weather", "tides")
    path.write_text("{% if %}")
    assert "own.jinja, line 1" in error_of("chat", folder, "--chat-template", path, "-p", "a")


def test_the_terminal_takes_piped_text_and_keeps_reasoning_apart(folder, tokenizer, tmp_path):
    line = command("chat", folder, "--device", "cpu", "-p", "-")
    piped = "Two lines,\r\nand done\n"
    output = subprocess.run(line, input=piped.encode(), capture_output=True, check=True)
    assert (output.stdout.decode(), output.stderr.decode().strip()) == (LAST + "\n", "Enough.")
    report = json.loads(subprocess.check_output([*line, "--json"], input=piped.encode()))
    messages = [{"role": "user", "content": piped.replace("\r", "")}]
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert (report["reasoning"], report["text"], report["prompt_tokens"]) == (
        "Enough.",
        LAST,
        len(ids),
    )

    (tmp_path / "prompt.txt").write_text("A\n<|done|>")
    flags = ["--device", "cpu", "--file", tmp_path / "prompt.txt"]
    assert run_json("run", folder, *flags)["text"] == SCRIPTS["done"]
    assert "exclude each other" in error_of("run", folder, *flags, "-p", "a", status=2)


def test_a_template_named_tool_use_is_chosen_for_tools_and_kept(folder, tokenizer, tmp_path):
    plain = "{% for it in messages %}{{ it.content }}<|close|>\n{% endfor %}\n"
    named = {"default": plain, "tool_use": tokenizer.chat_template}
    for in_files in (True, False):
        source = tmp_path / f"source-{in_files}"
        run("convert", folder, source)
        (source / "chat_template.jinja").unlink()
        own = AutoTokenizer.from_pretrained(source, chat_template=named)
        own.save_pretrained(source, save_jinja_files=in_files)
        run("convert", source, source.with_suffix(".gguf"))
        run("convert", source.with_suffix(".gguf"), source.with_suffix(".out"))
        kept = AutoTokenizer.from_pretrained(source.with_suffix(".out"))
        for tools in (None, TOOLS):
            request = {"tools": tools, "add_generation_prompt": True}
            expected = own.apply_chat_template(asked("more"), tokenize=False, **request)
            assert kept.apply_chat_template(asked("more"), tokenize=False, **request) == expected
            assert ask("render", model=source, messages=asked("more"), **request) == expected
    with serve(source) as served, served.client() as client:
        assert (
            chat(client, "more", tools=TOOLS).choices[0].message.tool_calls[0].function.name
            == "tides"
        )
