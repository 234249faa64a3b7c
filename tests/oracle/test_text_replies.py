"""Scripted and random replies in every family's form, read and steered as the engine does it.

The driver also reads each reply again at every split, and fails if its events differ.
"""

import functools
import json

import pytest
from jsonschema import Draft202012Validator
from reply_forms import OWN, Model, template_paths
from text_support import RefusedError, ask


def tool(name, required, /, **properties):
    parameters = {"type": "object", "properties": properties, "required": required}
    return {
        "type": "function",
        "function": {"name": name, "description": "Of use", "parameters": parameters},
    }


TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
PLACE = {"type": "object", "properties": {"x": {"type": "number"}, "tag": TEXT}, "required": ["x"]}
TOOLS = [
    tool("write", ["path"], path=TEXT, text=TEXT, size=WHOLE, force={"type": "boolean"}),
    tool(
        "write_all",
        [],
        places={"type": "array", "items": PLACE},
        day={"type": "string", "format": "date"},
        note={"type": ["string", "null"]},
    ),
]
WRITE = (
    "write",
    {"path": "12", "text": "  if a < b:\n\t'é' </p> \"}\\n\n", "size": -3, "force": True},
)
WRITE_ALL = (
    "write_all",
    {"places": [{"x": 1.5, "tag": "a,b"}, {"x": 2}], "day": "2024-02-29", "note": None},
)
QUESTION = {"role": "user", "content": "Go on."}
THOUGHT = "Should I write <tool_call> or [TOOL_CALLS] here?\n\nYes, 語."
THINKING = {"enable_thinking": True, "thinking": True}
ANSWER = {"type": "object", "properties": {"done": {"type": "boolean"}}, "required": ["done"]}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    return functools.cache(lambda path: Model(path, tmp_path_factory.mktemp(path.stem)))


@pytest.fixture(params=template_paths(), ids=lambda path: path.stem)
def model(request, load):
    return load(request.param)


@pytest.fixture(params=sorted(OWN.rglob("*.jinja")), ids=lambda path: path.stem)
def own(request, load):
    return load(request.param)


def converse(model, script="", **request):
    tools = TOOLS if model.write_calls else None
    defaults = {"messages": [QUESTION], "tools": tools, "variables": THINKING}
    return ask("converse", model=model.folder, script=script, **{**defaults, **request})


def play(model, reasoning="", text="", calls=(), **request):
    """None if the form cannot say that."""
    script = model.script(converse(model, **request)["prompt"], reasoning, text, calls)
    return script and converse(model, script, **request)


def calls_of(reply):
    return [(call["name"], json.loads(call["arguments"])) for call in reply["calls"]]


def test_reasoning_text_and_calls_come_back(model):
    cases = [("Look: a < b, {c} [d].", []), ("", [WRITE]), ("I will.", [WRITE_ALL])]
    cases += [("", [("write_all", {})]), ("", [WRITE_ALL, WRITE])]
    played = 0
    for text, calls in cases if model.write_calls else cases[:1]:
        for reasoning in ("", THOUGHT):
            if reply := play(model, reasoning, text, calls):
                assert reply["is_followed"], reply["written"]
                assert (reply["reasoning"], reply["text"]) == (reasoning, text)
                assert calls_of(reply) == calls
                played += 1
    assert played >= (6 if model.write_calls else 2)


def test_a_reply_that_is_cut_within_a_call_shows_none_of_its_marks(own):
    whole = play(own, calls=[("write", {"path": "a"})])
    for count in range(whole["token_count"]):
        reply = play(own, calls=[("write", {"path": "a"})], max_tokens=count)
        is_sure = reply["calls"] or reply["written"].count("wr") > 0
        assert not (is_sure and reply["text"]) or reply["text"].startswith("{"), reply


def test_the_model_sees_its_tools_and_all_of_the_conversation(model):
    if not model.write_calls:
        with pytest.raises(RefusedError, match="no way to call tools"):
            converse(model, tools=TOOLS)
        return
    calls = [
        {
            "id": f"call_of_another_server_{path}",
            "type": "function",
            "function": {"name": "write", "arguments": json.dumps({"path": path})},
        }
        for path in ("first_path", "second_path")
    ]
    results = [
        {"role": "tool", "tool_call_id": it["id"], "content": f"done_{it['id'][-9:]}"}
        for it in calls
    ]
    messages = [
        {"role": "developer", "content": "first_rule"},
        {"role": "system", "content": "second_rule"},
        QUESTION,
        {"role": "assistant", "content": None, "tool_calls": calls, "reasoning_content": "Hm."},
        *results,
        {"role": "assistant", "content": "Both_are_done."},
        {"role": "developer", "content": "third_rule"},
        QUESTION,
    ]
    bare = {"type": "function", "function": {"name": "bare_tool"}}
    prompt = converse(model, messages=messages, tools=[*TOOLS, bare])["prompt"]
    words = ["first_rule", "second_rule", "third_rule", "first_path", "second_path", "Both_are"]
    words += [result["content"] for result in results]
    assert [word for word in [*words, "write_all", "bare_tool"] if word not in prompt] == []
    with pytest.raises(RefusedError, match=r'messages\[1\] has the role "robot"'):
        converse(model, messages=[QUESTION, {"role": "robot", "content": "Beep"}])


SHORT = {"type": "string", "minLength": 1, "maxLength": 5}
HARD_TOOLS = [
    tool(
        "first",
        ["name", "level"],
        name=SHORT,
        level={"type": "integer", "minimum": 1, "maximum": 9},
        mode={"enum": ["on", "o'f\"f", 3, None]},
        code={"type": "string", "pattern": '^[a-c"]{2}\\n?-[0-9]$'},
        again={"$ref": "#/properties/level"},
        sure={"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        pair={"type": "array", "prefixItems": [{"const": 1}, SHORT], "maxItems": 2},
    ),
    tool(
        "second",
        ["rows"],
        rows={
            "type": "array",
            "minItems": 1,
            "maxItems": 2,
            "items": {"type": "object", "properties": {"a b": SHORT, "c": {"const": [1, "x"]}}},
        },
    ),
    tool("third", [*"abcdef"], **{key: {"type": "boolean"} for key in "abcdefg"}),
]


def check_calls(reply):
    schemas = {it["function"]["name"]: it["function"]["parameters"] for it in HARD_TOOLS}
    assert reply["calls"], reply["written"]
    assert not reply["text"], reply["written"]
    for name, arguments in calls_of(reply):
        Draft202012Validator(schemas[name]).validate(arguments)


def test_whatever_follows_the_start_of_a_call_is_a_valid_call(own):
    prompt = converse(own, tools=HARD_TOOLS)["prompt"]
    # The model tries a tool that is not offered. Where calls are bare, that is just text.
    whole = own.script(prompt, calls=[("first", {"nothing": 1})])
    is_bare = whole.startswith("{")
    start = whole if is_bare else whole.replace("first", "unknown")
    replies = [converse(own, start, tools=HARD_TOOLS, seed=seed) for seed in range(12)]
    forced = {"tools": HARD_TOOLS, "requires_call": True, "only_one": True, "effort": "none"}
    singles = [converse(own, seed=seed, **forced) for seed in range(12)]
    finished = [reply for reply in replies + singles if not reply["is_cut"]]
    assert len(finished) >= 20
    for reply in finished:
        check_calls(reply)
    assert all(len(reply["calls"]) == 1 for reply in singles)
    assert len({call["name"] for reply in finished for call in reply["calls"]}) == 3


def test_a_format_starts_after_the_reasoning_and_leaves_room_for_a_call(model):
    reasoning = THOUGHT if model.reasons else ""
    reply = play(model, reasoning, '{"done": true}', schema=ANSWER)
    assert (reply["reasoning"], reply["text"]) == (reasoning, '{"done": true}')
    reply = play(model, reasoning, "Not JSON", schema=ANSWER, tools=None)
    assert not reply["is_followed"]
    assert reply["reasoning"] == reasoning
    Draft202012Validator(ANSWER).validate(json.loads(reply["text"]))
    if model.write_calls:
        reply = play(model, reasoning, calls=[WRITE], schema=ANSWER)
        assert (reply["reasoning"], calls_of(reply)) == (reasoning, [WRITE])


@pytest.mark.parametrize(
    "name", ["tagged", "replies/parameters", "replies/bare_keys", "replies/channels"]
)
def test_a_budget_closes_the_reasoning(name, load):
    model = load(OWN / f"{name}.jinja")
    reply = play(model, THOUGHT, "Yes.", budget=5, schema=ANSWER, tools=None)
    assert reply["reasoning_tokens"] == 5
    assert THOUGHT.startswith(reply["reasoning"])
    assert 0 < len(reply["reasoning"]) < 20
    Draft202012Validator(ANSWER).validate(json.loads(reply["text"]))
    assert play(model, THOUGHT, "Yes.", budget=500)["text"] == "Yes."


def test_an_effort_reaches_the_template_or_becomes_a_budget(load):
    channels, fenced = (load(OWN / f"replies/{name}.jinja") for name in ("channels", "fenced"))
    assert "Effort: high" in converse(channels, effort="xhigh")["prompt"]
    assert converse(fenced, "x" * 900, effort="minimal")["reasoning_tokens"] == 512
    assert converse(fenced, "Hm.", effort="none")["written"].startswith("</think>")
    with pytest.raises(RefusedError, match="should be none, minimal"):
        converse(fenced, effort="some")


def test_inline_reasoning_stays_in_the_text_and_is_not_searched(load):
    model = load(OWN / "tagged.jinja")
    reply = play(model, THOUGHT, "Yes.", [WRITE], inline=True)
    assert (reply["reasoning"], calls_of(reply)) == ("", [WRITE])
    assert reply["text"] == f"<think>{THOUGHT}\n</think>\n\nYes."
    reply = converse(load(OWN / "replies/parameters.jinja"), inline=True, schema=ANSWER, tools=None)
    assert "done" in json.loads(reply["text"])


def test_ways_in_which_models_stray(load):
    bare, channels = load(OWN / "bare.jinja"), load(OWN / "replies/channels.jinja")
    call = [("write", {"path": "a"})]
    for model, script, text, calls in [
        (bare, '{"name": "Ada", "parameters": {}}', None, []),
        (bare, '{"name": "write", "age": 3}', None, []),
        (bare, '{"parameters": {"path": "a"}, "name": "write"}', "", call),
        (
            bare,
            '<|python_tag|>{"type": "function", "name": "write", "parameters": {"path": "a"}}',
            "",
            call,
        ),
        (
            channels,
            ' to=functions.write<|channel|>commentary json<|message|>{"path":"a"}',
            "",
            call,
        ),
        (load(OWN / "replies/described.jinja"), "<think>a</think><response>b</response>", "b", []),
        (
            load(OWN / "replies/python.jinja"),
            '<|tool_call_start|>[write(size=1,path="a")]<|tool_call_end|>',
            "",
            [("write", {"path": "a", "size": 1})],
        ),
    ]:
        reply = converse(model, script)
        assert (reply["text"], calls_of(reply)) == (script if text is None else text, calls)


def test_a_schema_that_cannot_be_enforced_is_refused_only_if_strict(load):
    model = load(OWN / "replies/parameters.jinja")
    loose = tool("write", [], path=TEXT, other={"$ref": "elsewhere.json"}, never={"pattern": "("})
    assert calls_of(play(model, calls=[("write", {"path": "1"})], tools=[loose])) == [
        ("write", {"path": "1"})
    ]
    partly = tool("write", [], twice={**TEXT, "pattern": r"(a)\1"})
    for each, cause in [(loose, "elsewhere"), (partly, "pattern")]:
        each["function"]["strict"] = True
        with pytest.raises(RefusedError, match=f'"write" is strict.*{cause}'):
            converse(model, tools=[TOOLS[1], each])


@pytest.mark.parametrize("name", ["tagged", "replies/parameters"])
def test_many_tools_share_their_rules_or_keep_only_their_types(name, load):
    model = load(OWN / f"{name}.jinja")
    links = [tool(f"t{i}", [], to={**TEXT, "format": "ipv4", "title": str(i)}) for i in range(128)]
    assert play(model, calls=[("t99", {"to": "10.0.0.1"})], tools=links)["is_followed"]
    assert not play(model, calls=[("t99", {"to": "nowhere"})], tools=links)["is_followed"]
    huge = [tool(f"t{i}", [], to={"const": str(i) * 300_000, **TEXT}) for i in range(5)]
    assert calls_of(play(model, calls=[("t3", {"to": "1"})], tools=huge)) == [("t3", {"to": "1"})]
