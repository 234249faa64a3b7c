"""Constrained output against the jsonschema package, and tool calls."""

import json
import random
from pathlib import Path
from typing import Any

import pytest
from jsonschema import Draft202012Validator
from test_text_chat import ARGUMENTS, CALLS, OWN, PARAMETERS, QUESTION, TOOLS, say
from text_support import RefusedError, ask, family_tokenizer, save

MARKERS = ["[TOOL_CALLS]", "[CALL]", "[ARGS]", "<|tool_call|>"]


@pytest.fixture(scope="module")
def models(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    """A byte-level tokenizer, and one that has two tokens for some bytes."""
    tokenizers = [family_tokenizer(style) for style in ("llama3", "mistral")]
    for tokenizer in tokenizers:
        tokenizer.add_special_tokens(MARKERS)
    return [save(tokenizer, tmp_path_factory.mktemp("tokenizer")) for tokenizer in tokenizers]


def walk(model: Path, count: int, **request: object) -> list[str]:
    return [bytes(reply).decode() for reply in ask("walk", model=model, count=count, **request)]


def record(required: list[str], **properties: object) -> dict[str, object]:
    return {"type": "object", "properties": properties, "required": required}


INTEGER = {"type": "integer"}
TREE = record(["n"], n=INTEGER, more={"type": "array", "items": {"$ref": "#"}, "maxItems": 2})
PETS = {
    "oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}, {"type": "null"}],
    "$defs": {
        "cat": record(["kind"], kind={"const": "cat"}, lives=INTEGER),
        "dog": record(["kind"], kind={"enum": ["dog", "pup"]}),
    },
}
# Each schema comes with values that have to be allowed.
SCHEMAS: list[tuple[Any, list[Any]]] = [
    ({}, [None, -0.5, 1e22, 'é"\n🙂', [[], {"a": [True]}]]),
    ({"type": ["string", "null"], "minLength": 2, "maxLength": 3}, [None, "🙂\x01", "abc"]),
    ({"enum": [1, "a\\", None, [True], {"k": "é"}], "type": ["string", "object"]}, [{"k": "é"}]),
    (PARAMETERS, [ARGUMENTS, {"city": ""}]),
    (record([], a=INTEGER, b=False, c={"const": None}), [{}, {"c": None}, {"a": 1, "c": None}]),
    (record(["b", "z"], a=INTEGER, b=INTEGER), [{"b": 1, "z": []}]),
    (
        {**record([], **dict.fromkeys(["", "a", "ab", "é"], INTEGER)), "additionalProperties": {}},
        [{"a": 1, "abc": "x", "b": None}],
    ),
    ({"type": "object", "additionalProperties": INTEGER}, [{"x": 1, "y": 2}]),
    ({"type": "object", "additionalProperties": False}, [{}]),
    ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3}, [[1, 2], [1, 2, 3]]),
    ({"prefixItems": [INTEGER, {"type": "null"}], "items": False}, [[], [1], [1, None], 3]),
    ({"type": "array", "prefixItems": [INTEGER] * 3, "maxItems": 2, "minItems": 1}, [[1, 2]]),
    ({"type": "array", "prefixItems": [INTEGER], "minItems": 3}, [[1, "a", None, 2]]),
    (TREE, [{"n": 1, "more": [{"n": 2, "more": [{"n": 3}]}]}]),
    (PETS, [None, {"kind": "cat", "lives": 9}, {"kind": "pup"}]),
    ({"minimum": 5, "anyOf": [INTEGER, {"type": "string", "maxLength": 1}]}, [5, 10**12, "a"]),
    ({"allOf": [{"$ref": "#/$defs/a~1b"}, {"maximum": 3}], "$defs": {"a/b": INTEGER}}, [3, -40]),
    ({"type": "number", "exclusiveMinimum": 0.1, "maximum": 0.35}, [0.100001, 0.2, 0.35]),
    ({"type": "number", "minimum": -2.5, "exclusiveMaximum": 11}, [-2.5, -0.01, 0, 10.999]),
    ({"type": "string", "pattern": r'^(?:[A-Cé]\d{2,3}|"\\.)+-[^-a-z]?$'}, ['é12"\\x-', "A123-Z"]),
    ({"type": "string", "pattern": "^1|[a-z]+?e"}, ["1x", "2bbe3"]),
    ({"type": "string", "format": "date"}, ["2024-12-31"]),
    ({"type": "string", "format": "uuid"}, ["123e4567-e89b-12d3-a456-426614174000"]),
    ({"type": "string", "format": "email"}, ["first.last@example.org"]),
    ({"type": "string", "format": "date-time"}, ["2024-02-28T23:59:00.5+01:00"]),
]


@pytest.mark.parametrize(("schema", "values"), SCHEMAS, ids=range(len(SCHEMAS)))
def test_random_replies_are_valid(schema: Any, values: list[Any], models: list[Path]) -> None:
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    for model in models:
        for reply in walk(model, 40, schema=schema):
            validator.validate(json.loads(reply))
        texts = [json.dumps(value, ensure_ascii=False) for value in values]
        assert all(ask("match", model=model, schema=schema, texts=texts))


def test_another_property_cannot_respell_a_listed_one(models: list[Path]) -> None:
    schema = {**record([], ab=INTEGER), "additionalProperties": True}
    texts = ['{"ab": 1, "a": ""}', '{"ab": 1, "ab": ""}', '{"a\\u0062": ""}']
    assert ask("match", model=models[0], schema=schema, texts=texts) == [True, False, False]


def test_integer_bounds_are_exact(models: list[Path]) -> None:
    chooser = random.Random(0)
    for _ in range(40):
        low, high = sorted(chooser.randint(-(10**n), 10**n) for n in chooser.choices(range(9), k=2))
        numbers = [edge + step for edge in (low, high, 0, 100, -1000) for step in (-1, 0, 1)]
        numbers += [chooser.randint(2 * low - high, 2 * high - low) for _ in range(50)]
        schema = {"type": "integer", "minimum": low, "exclusiveMaximum": high + 1}
        matched = ask("match", model=models[0], schema=schema, texts=list(map(str, numbers)))
        assert matched == [low <= number <= high for number in numbers]


FORMATS = {path.stem: path.read_text() for path in sorted(OWN.glob("*.jinja"))}
FORMATS["described"] = (
    "Write <|tool_call|> followed by a JSON list of calls.\n"
    "{% for message in messages %}{{ message.role }}: {{ message.content }}</s>{% endfor %}"
)


def parse(name: str, reply: str) -> Any:
    parsed = ask("parse", template=FORMATS[name], reply=reply)
    sizes = parsed["streamable"]
    assert sizes == sorted(sizes)
    assert parsed["content"].encode().startswith(reply.encode()[: sizes[-1]])
    return parsed


@pytest.mark.parametrize("name", FORMATS)
def test_forced_calls_parse_and_are_valid(name: str, models: list[Path]) -> None:
    choices: list[dict[str, object]] = [{"several": True}, {"name": "tides"}]
    for model, choice in zip(models, choices, strict=True):
        replies = walk(model, 25, template=FORMATS[name], tools=TOOLS, **choice)
        parsed = [parse(name, reply) for reply in replies]
        calls = [call for each in parsed for call in each["calls"]]
        assert all(each["calls"] and not each["content"] for each in parsed)
        assert (len(calls) > 25) == ("several" in choice and name != "bare")
        names = {"tides"} if "name" in choice else {"weather", "tides"}
        assert {call["name"] for call in calls} == names
        for call in calls:
            Draft202012Validator(PARAMETERS).validate(call["arguments"])


@pytest.mark.parametrize("name", ["tagged", "bare", "listed", "marked"])
def test_the_calls_that_a_template_writes_are_parsed(name: str) -> None:
    calls: list[Any] = CALLS[:1] if name == "bare" else CALLS
    messages = [QUESTION, say("assistant", "", tool_calls=calls), QUESTION]
    turn = ask("mark", template=FORMATS[name], messages=messages)[0]
    reply = turn[: turn.rindex("<")]
    content = "" if name == "bare" else "I'll look, é."
    parsed = parse(name, f"{content}\n{reply}")
    assert parsed["content"] == content
    assert parsed["calls"] == [call["function"] for call in calls]
    assert parsed["streamable"][-1] == len(content.encode())

    for broken in (reply[: reply.rindex("2")], reply.replace("2", "two"), "a < b [1] {c}"):
        parsed = parse(name, broken)
        assert (parsed["content"], parsed["calls"]) == (broken, [])
    assert parsed["streamable"][-1] == len(broken)


def test_a_template_without_calls_has_no_format() -> None:
    with pytest.raises(RefusedError, match="no tool calls"):
        ask("parse", template="{% for m in messages %}{{ m.content }}\n{% endfor %}", reply="")
