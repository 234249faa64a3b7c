"""Drives oracle_schemas, and judges its grammars with the jsonschema package."""

import functools
import json
import subprocess

from jsonschema import Draft202012Validator, validators
from support import BIN_DIR
from text_support import RefusedError


@functools.cache
def driver():
    """It ends with its input, when the tests do."""
    pipe = subprocess.PIPE
    return subprocess.Popen(BIN_DIR / "oracle_schemas", stdin=pipe, stdout=pipe, text=True)


def try_texts(schema, texts=(), count=0):
    """Gives `matched` for each text, `count` random `replies`, and what is `unenforced`."""
    request = {"schema": json.dumps(schema), "texts": list(texts), "count": count}
    print(json.dumps(request), file=driver().stdin, flush=True)
    result = json.loads(driver().stdout.readline())
    if "error" in result:
        raise RefusedError(result["error"])
    return result


def try_values(schema, values=(), count=0):
    return try_texts(schema, [json.dumps(value, ensure_ascii=False) for value in values], count)


def judge_of(schema):
    draft = validators.validator_for(schema, Draft202012Validator)
    return draft(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def check_exact(schema, values, count=20):
    """Just the valid ones of `values` can be written, and random replies are valid."""
    judge = judge_of(schema)
    result = try_values(schema, values, count)
    assert result["unenforced"] == []
    for value, matched in zip(values, result["matched"], strict=True):
        assert matched == judge.is_valid(value), (schema, value)
    for reply in result["replies"]:
        judge.validate(json.loads(reply))
    return result
