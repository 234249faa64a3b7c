"""JSON Schema's keywords against the jsonschema package, and what libraries make of their types."""

import datetime
import enum
import ipaddress
import itertools
import random
import re
import subprocess
import time
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from schema_support import check_exact, try_texts, try_values
from serving import save_chat_model
from support import command, run_json
from text_support import RefusedError

INTEGER = {"type": "integer"}
STRING = {"type": "string"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def record(required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def closed(required, **properties):
    return {**record(required, **properties), "additionalProperties": False}


# Each has valid and invalid values.
CASES = {
    "patternProperties": (
        {
            **closed("", xa={"minimum": 3}),
            "patternProperties": {"^x": INTEGER, "y$": {"maximum": 1}},
        },
        [{"xa": 3, "xb": 0, "y": "a"}, {"xa": 3.5}, {"xy": 1}, {"xy": 2}, {"xy": 0.5}, {"z": 1}],
    ),
    "overlapping oneOf": ({"oneOf": [INTEGER, {"minimum": 2}]}, [1, 2, 2.5, 1.5, "a"]),
    "oneOf by required": (
        {**record("", a=INTEGER, b=INTEGER), "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{}, {"a": 1}, {"b": 1}, {"a": 1, "b": 1}],
    ),
    "oneOf of open records": (
        {"oneOf": [record([name], **{name: INTEGER, "n": STRING}) for name in "abcdefgh"]},
        [{"c": 1, "n": ""}, {"h": 1}, {"a": 1, "b": 1}, {"n": ""}],
    ),
    "allOf": (
        {"allOf": [record("a", a=INTEGER), record("b", a={"minimum": 2}, b=STRING)]},
        [{"a": 2, "b": ""}, {"a": 1, "b": ""}, {"a": 2}],
    ),
    "pattern and length": (
        {"pattern": "^[a-z]+-[0-9]{2}$", "minLength": 5, "maxLength": 7},
        ["a-12", "ab-12", "abcd-12", "abcde-12"],
    ),
    "long limits": (
        {"items": {"pattern": "^(ab)*$", "maxLength": 300}, "maxItems": 10**6},
        [["ab" * 150], ["ab" * 151]],
    ),
    "counts of members": (
        {**record("", a={}, b={}, c={}), "minProperties": 2, "maxProperties": 2},
        [dict.fromkeys(names, 0) for names in ("", "a", "ac", "bc", "abc")],
    ),
    "propertyNames": (
        {
            "propertyNames": {"pattern": "^a", "maxLength": 2},
            "minProperties": 1,
            "maxProperties": 2,
        },
        [dict.fromkeys(names, 0) for names in ([], ["a", "ab"], ["abc"], ["b"], ["a", "ab", "ac"])],
    ),
    "if": (
        {
            **record("k", k={"enum": [1, 2]}, v={}),
            "if": {"properties": {"k": {"const": 1}}},
            "then": {"properties": {"v": STRING}},
            "else": {"required": ["v"]},
        },
        [{"k": 1}, {"k": 1, "v": 0}, {"k": 1, "v": ""}, {"k": 2}, {"k": 2, "v": 0}],
    ),
    "dependencies": (
        {**DRAFT_7, **record("", a={}, b={}), "dependencies": {"a": ["b"]}},
        [{}, {"a": 1}, {"b": 1}, {"a": 1, "b": 1}],
    ),
    "not": ({"not": {"enum": ["a", 1, None, [1]]}}, ["a", "ab", 1, 1.5, None, True, [1], [2], []]),
    "contains": ({"contains": STRING, "maxItems": 3}, [[], [1, 2], [1, 2, ""], [1, 2, 3, ""]]),
    "a small set": ({"items": {"enum": ["a", 1]}, "uniqueItems": True}, [[1, "a"], [1, 1], []]),
    "enum beside others": (
        {"enum": ["a", "bc", 3, 4], "minLength": 2, "multipleOf": 2},
        ["a", "bc", 3, 4],
    ),
    "draft 4": (
        {**DRAFT_4, "items": [{"minimum": 1, "exclusiveMinimum": True}], "additionalItems": False},
        [[1], [2], [2, 2]],
    ),
    "ids and anchors": (
        {
            "$id": "https://example.org/a/root",
            "prefixItems": [{"$ref": "leaf#/$defs/a%20b"}, {"$ref": "#word", "maxLength": 1}],
            "$defs": {
                "x": {"$id": "leaf", "$defs": {"a b": INTEGER}},
                "y": {"$anchor": "word", **STRING},
            },
        },
        [[1, "a"], ["a"], [1, "ab"], [1, 1]],
    ),
    "unevaluated": ({**record("", a={}), "unevaluatedProperties": INTEGER}, [{"b": 1}, {"b": ""}]),
    "large and small numbers": (
        {"type": "number", "exclusiveMinimum": 0},
        [0, 5e-30, 1e-300, 1.7e307, -1e-300, 0.1 + 0.2, 2**64],
    ),
    "64 bits": (
        {**INTEGER, "minimum": -(2**63), "exclusiveMaximum": 2**63 - 1},
        [-(2**63) - 1, -(2**63), 2**63 - 2, 2**63 - 1],
    ),
    # The forms of zod: a pattern beside a format, with lookaheads, and bounds on every integer.
    "zod's email": (
        {
            **STRING,
            "format": "email",
            "pattern": r"^(?!\.)(?!.*\.\.)[\w.'+-]*\w@([a-z\d-]+\.)+[a-z]{2,}$",
        },
        ["o'neil+x@a-b.example.org", ".a@b.cd", "a..b@c.de", "a@b"],
    ),
    "zod's uuid": (
        {
            **STRING,
            "format": "uuid",
            "pattern": r"^[\da-fA-F]{8}-[\da-fA-F]{4}-[1-8][\da-fA-F-]{21}$",
        },
        ["123E4567-e89b-12d3-a456-426614174000", "123e4567-e89b-92d3-a456-426614174000"],
    ),
    "zod's date": (
        {**STRING, "format": "date", "pattern": r"^\d{4}-(?:0[1-9]|1[0-2])-[0-3]\d$"},
        ["2024-02-29", "2023-02-29"],
    ),
    "zod's url": ({**STRING, "format": "uri"}, ["https://u:p@[::1]:80/a%20b?c=d#e", "urn:a:b", 1]),
    "zod's record": (
        {"type": "object", "propertyNames": STRING, "additionalProperties": {"type": "number"}},
        [{"a": 1, "é\n": 2}, {"a": ""}],
    ),
    "zod's integer": (
        {**INTEGER, "minimum": 1 - 2**53, "maximum": 2**53 - 1, "multipleOf": 1000},
        [0, -3000, 3001, 2**53 // 1000 * 1000, 10**16],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_just_the_valid_values_can_be_written(name):
    result = check_exact(*CASES[name])
    assert set(result["matched"]) == {True, False}
    assert result["replies"]


def test_every_date_can_be_written():
    years = ["0000", "0001", "0004", "0400", "1900", "2000", "2023", "2024", "9999"]
    days = itertools.product(years, range(14), (0, 1, 9, 28, 29, 30, 31, 32))
    dates = [f"{year}-{month:02}-{day:02}" for year, month, day in days]
    check_exact({"format": "date"}, dates + [f"{year:04}-02-29" for year in range(0, 2500, 2)])


def test_addresses_are_those_that_python_reads():
    chooser = random.Random(0)
    parts = ["1", "ab", "ffff", "0", "", "1.2.3.4"]
    mixed = [":".join(chooser.choices(parts, [4, 4, 4, 4, 3, 1], k=2 + n % 9)) for n in range(1500)]
    assert sum(check_exact({"format": "ipv6"}, mixed)["matched"]) > 100
    check_exact({"format": "ipv4"}, [f"1.2.3.{last}" for last in [*range(260), "01", "", "4.5"]])


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friends: list["Dog"] = []


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (datetime.timedelta, datetime.timedelta(days=400, seconds=61.5)),
        (datetime.datetime, datetime.datetime(2024, 2, 29, 1, 2, 3, 4, datetime.UTC)),
        (Annotated[int, pydantic.Field(multiple_of=7, gt=0)], 7007),
        (Annotated[float, pydantic.Field(multiple_of=0.25, le=10)], -1.75),
        (set[Colour], {Colour.RED, Colour.BLUE}),
        (dict[Colour, tuple[int, str]], {Colour.BLUE: (1, "a")}),
        (pydantic.UUID4, uuid.UUID(int=5, version=4)),
        (ipaddress.IPv6Address, ipaddress.IPv6Address(1 << 100)),
        (Annotated[Cat | Dog, pydantic.Field(discriminator="kind")], Dog(kind="dog")),
    ],
)
def test_pydantic_reads_what_its_schema_allows(annotation, value):
    adapter = pydantic.TypeAdapter(annotation)
    result = try_texts(adapter.json_schema(), [adapter.dump_json(value).decode()], 20)
    assert (result["matched"], result["unenforced"]) == ([True], [])
    for reply in result["replies"]:
        # Python's durations end, and its floats round, where the schema's do not.
        if not re.search(r"\d{6}", reply):
            adapter.validate_json(reply)


def test_a_url_has_its_form_and_its_length():
    schema = pydantic.TypeAdapter(pydantic.HttpUrl).json_schema()
    urls = ["https://a.org/" + "x" * 2069, "https://a.org/" + "x" * 2070, "a b:c", "http://a/%g"]
    result = try_values(schema, urls)
    assert (result["matched"], result["unenforced"]) == ([True, False, False, False], [])


@pytest.mark.parametrize(
    ("schema", "keyword", "value"),
    [
        (pydantic.TypeAdapter(set[int]).json_schema(), "uniqueItems", [1, 2]),
        ({"format": "colour"}, "format", "red"),
        ({"format": "time", "pattern": r"^\d\d:\d\d$"}, "format", "10:30"),
        ({"pattern": r"(a)\1"}, "pattern", "aa"),
        ({"pattern": "a.{30}$"}, "pattern", "a" * 31),
        ({"minProperties": 2}, "minProperties", {"a": 1, "b": 2}),
        ({"multipleOf": 86_400}, "multipleOf", 0),
        ({"contains": INTEGER, "minContains": 2}, "contains", [1, 2]),
        ({"allOf": [{}], "unevaluatedItems": False}, "unevaluatedItems", []),
        ({"$dynamicRef": "#a"}, "$dynamicRef", 1),
    ],
)
def test_what_is_not_enforced_is_reported(schema, keyword, value):
    result = try_values(record("a", a=schema), [{"a": value}])
    assert (result["matched"], result["unenforced"]) == ([True], [[keyword, "#/properties/a"]])


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "text"}, "type at # cannot be 'text'"),
        ({"items": {"minItems": "1"}}, "minItems at #/items"),
        ({"minLength": 10**6}, "minLength"),
        ({"multipleOf": 0}, "multipleOf"),
        ({"$ref": "other.json"}, "other.json"),
        ({"$ref": "#/nowhere"}, "nowhere"),
        ({"$ref": "#"}, "refers to itself"),
        ({"anyOf": [{"$ref": "#"}, {"not": {"$ref": "#"}}]}, "refers to itself"),
        (record("a", a={"$ref": "#"}), "no text"),
        ({**INTEGER, "minimum": 2, "maximum": 1}, "no text"),
        (7, "object or a boolean"),
    ],
)
def test_a_schema_is_refused_with_the_cause(schema, cause):
    with pytest.raises(RefusedError, match=cause):
        try_values(schema)


def test_schemas_that_multiply_end_promptly():
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    choices = [{"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]} for n in range(40)]
    start = time.monotonic()
    with pytest.raises(RefusedError, match="too complex"):
        try_values({"$ref": "#/$defs/0", "$defs": {**doubling, "40": {}}})
    assert try_values({"allOf": choices})["unenforced"]
    assert try_values({"allOf": [{"pattern": f"{n}.{{40}}$"} for n in range(1000)]})["unenforced"]
    assert time.monotonic() - start < 30


def test_run_warns_of_what_is_not_enforced(tmp_path):
    save_chat_model(tmp_path)
    (tmp_path / "schema").write_text('{"items": {"format": "colour"}, "uniqueItems": true}')
    line = command(
        "run", tmp_path, "--json-schema", tmp_path / "schema", "-n", 1, "--device", "cpu"
    )
    warnings = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert 'not enforced: uniqueItems at "#", format at "#/items"' in warnings


def test_the_benchmark_times_replies_under_schemas(tmp_path):
    save_chat_model(tmp_path)
    sizes = ["-p", 4, "-n", 40, "--sequences", 2, "--device", "cpu"]
    report = run_json("bench", "serve", tmp_path / "config.json", "--schema", *sizes)
    for load in (report["one_schema"], report["new_schemas"]):
        assert load["tokens_per_second"] == pytest.approx(
            load["share"] * report["tokens_per_second"]
        )
        assert load["mask_us"] > 0
