"""Random schemas, patterns and bounds: the grammar takes just what an independent judge takes."""

import itertools
import json
import math
import random
import re
from fractions import Fraction

import regex
from schema_support import check_exact, judge_of, try_texts, try_values
from text_support import RefusedError

SCALARS = [None, True, False, 0, 1, 2, -3, 6, 1.5, "", "a", "b", "ab", "ba", "abc"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
NAMES = ["a", "b", "ab"]


def random_value(chooser, depth):
    kind = chooser.randrange(3) if depth else 0
    if kind == 1:
        return [random_value(chooser, depth - 1) for _ in range(chooser.randrange(4))]
    if kind == 2:
        names = chooser.sample(NAMES, chooser.randrange(4))
        return {name: random_value(chooser, depth - 1) for name in names}
    return chooser.choice(SCALARS)


def random_schema(chooser, depth):
    def inner():
        return random_schema(chooser, depth - 1)

    def some(items):
        return chooser.sample(items, chooser.randint(1, 3))

    def one_of(*names):
        return chooser.choice(names)

    makers = [
        lambda: {"type": some(TYPES)},
        lambda: {"enum": [random_value(chooser, 1) for _ in range(3)] + some(SCALARS[3:])},
        lambda: {one_of("min", "max") + one_of("Length", "Items", "Properties"): one_of(1, 2)},
        lambda: {one_of("minimum", "maximum", "exclusiveMinimum"): one_of(0, 1, 1.5)},
        lambda: {"multipleOf": one_of(2, 3, 0.5)},
        lambda: {"pattern": one_of("^a", "b$", "^.b")},
        lambda: {"required": some(NAMES)[:2]},
    ]
    # Without `additionalProperties`, a schema that lists properties is written with those alone.
    nested = [
        lambda: {one_of("allOf", "anyOf", "oneOf"): [inner() for _ in range(one_of(2, 3))]},
        lambda: {one_of("not", "items", "contains", "propertyNames"): inner()},
        lambda: {"not": inner()},
        lambda: {"if": inner(), one_of("then", "else"): inner()},
        lambda: {"prefixItems": [inner(), inner()]},
        lambda: {"patternProperties": {one_of("^a", "b"): inner()}},
        lambda: {"dependentSchemas": {one_of(*NAMES): inner()}},
        lambda: {
            "properties": {name: inner() for name in some(NAMES)},
            "additionalProperties": one_of(True, False, inner()),
        },
    ]
    if chooser.random() < 0.05:
        return chooser.random() < 0.5
    chosen = chooser.sample(makers + nested * 2 if depth else makers, chooser.randint(1, 3))
    return {key: value for make in chosen for key, value in make().items()}


def orders(value):
    """The same value, with its members in every order."""
    if isinstance(value, list):
        return [list(items) for items in itertools.product(*map(orders, value))]
    if not isinstance(value, dict):
        return [value]
    return [
        dict(zip(names, items, strict=True))
        for names in itertools.permutations(value)
        for items in itertools.product(*(orders(value[name]) for name in names))
    ]


def check_random_schema(seed):
    """Returns whether the schema is wholly enforced."""
    chooser = random.Random(seed)
    schema = random_schema(chooser, 1 + seed % 3)
    values = SCALARS + [random_value(chooser, 1 + n % 2) for n in range(25)]
    spellings = [each for each in map(orders, values) if len(each) <= 12]
    judge = judge_of(schema)
    try:
        result = try_values(schema, itertools.chain(*spellings), 5)
    except RefusedError as error:
        if "no text" not in str(error) or any(map(judge.is_valid, values)):
            raise AssertionError(schema) from error
        return True
    matched = iter(result["matched"])
    for each in spellings:
        is_written = any(list(itertools.islice(matched, len(each))))
        if judge.is_valid(each[0]) or not result["unenforced"]:
            assert is_written == judge.is_valid(each[0]), (schema, each[0])
    for reply in [] if result["unenforced"] else result["replies"]:
        assert judge.is_valid(json.loads(reply)), (schema, reply)
    return not result["unenforced"]


def test_random_schemas():
    assert sum(map(check_random_schema, range(300))) > 250


def random_pattern(chooser, depth, may_look=True):
    if depth == 0:
        return chooser.choice(["a", "b", "é", ".", "[^a]", r"\d", r"[\s\"]", "^", "$", "1{2}", ""])
    count = chooser.choice(["", "", "", "?", "*", "+?", "{2}", "{1,2}"])
    opening = chooser.choice(["(", "(?:"] + ["(?=", "(?!"] * (may_look and not count))
    inner = [random_pattern(chooser, depth - 1, may_look and not count) for _ in range(2)]
    return opening + chooser.choice(["", "", "|"]).join(inner) + ")" + count


def test_random_patterns():
    chooser = random.Random(0)
    for trial in range(200):
        pattern = random_pattern(chooser, 1 + trial % 3)
        pattern = f"^{pattern}$" if trial % 2 else pattern
        texts = ["".join(chooser.choices('aab1é"\t', k=n % 6)) for n in range(30)]
        result = try_values({"pattern": pattern, "maxLength": 4}, texts, 2)
        assert result["unenforced"] == []
        expected = [len(text) <= 4 and bool(re.search(pattern, text)) for text in texts]
        assert result["matched"] == expected, pattern


def test_unicode_properties():
    pattern = r"^[\p{Lu}\p{Greek}]\P{L}$"
    texts = ["É1", "é1", "λ🙂", "Aa", "語語"]
    expected = [bool(regex.search(pattern, text)) for text in texts]
    assert try_values({"pattern": pattern}, texts)["matched"] == expected


def test_random_bounds():
    chooser = random.Random(0)
    for _ in range(60):
        scale = 10 ** chooser.randint(-3, 12)
        low, high = sorted(
            round(chooser.uniform(-9, 9), chooser.randrange(17)) * scale for _ in "ab"
        )
        schema = {
            chooser.choice(["minimum", "exclusiveMinimum"]): low,
            chooser.choice(["maximum", "exclusiveMaximum"]): high + scale,
        }
        edges = [edge for edge in schema.values() if edge != 0]
        values = [
            math.nextafter(edge, side) for edge in edges for side in (-math.inf, edge, math.inf)
        ]
        values += [chooser.uniform(-20, 20) * scale for _ in range(10)] + [0, int(low), int(high)]
        check_exact({"type": "number", **schema}, [it for it in values if "e" not in repr(it)], 5)


def test_multiples_are_exact_in_decimal():
    texts = [f"{n / 1000:.{decimals}f}" for n in range(-990, 3000, 35) for decimals in (1, 2, 3)]
    texts = [text for text in texts if float(text) != 0]
    for divisor in ("0.01", "0.07", "1.5"):
        expected = [Fraction(text) % Fraction(divisor) == 0 for text in texts]
        assert try_texts({"multipleOf": float(divisor)}, texts)["matched"] == expected
