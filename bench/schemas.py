"""Counts the schemas of JSONSchemaBench that are accepted, and looks for invalid JSON that gets
through one that is reported as enforced. The judge is the jsonschema package.

Usage: python bench/schemas.py CLONE/maskbench/data [--every N]

It needs build/bin/oracle_schemas. The files there have the set's schemas, with valid and invalid
examples.
"""

import argparse
import collections
import json
import random
import re
import statistics
import subprocess
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import jsonschema
import referencing.exceptions
from support import BIN_DIR, print_table

# The folder also has other sets.
SUBSETS = ("Github", "Glaive", "JsonSchemaStore", "Kubernetes", "Snowplow", "WashingtonPost")
STRANGERS = [None, True, 0, -1, 1.5, 10**9, "", "a", "x" * 300, [], [0], {}, {"a": 0}]


def exact_multiple(_: Any, divisor: float, value: Any, __: Any) -> Iterator[Exception]:
    """The package's own divides floats, and so finds that 0.07 is no multiple of 0.01."""
    if type(value) in (int, float) and Fraction(repr(value)) % Fraction(repr(divisor)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {divisor}")


def either_pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[Exception]:
    """Takes the standard's white space too, which has U+FEFF and lacks Python's U+001F."""
    if not isinstance(value, str) or re.search(pattern, value):
        return
    if not re.search(pattern, value.replace("\ufeff", " "), re.ASCII):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def judge_of(schema: Any) -> Any:
    draft = jsonschema.validators.validator_for(schema)
    # With no registry of its own, it would fetch references.
    return jsonschema.validators.extend(
        draft, {"multipleOf": exact_multiple, "pattern": either_pattern}
    )(schema, registry=referencing.Registry(), format_checker=draft.FORMAT_CHECKER)


def mutated(value: Any, chooser: random.Random) -> Any:
    """With one part replaced, removed or repeated."""
    if not value or not isinstance(value, dict | list) or chooser.random() < 0.1:
        near = [value + 1, value - 1] if type(value) in (int, float) else []
        near += [value + "a", value[1:], value.upper()] if isinstance(value, str) else []
        return chooser.choice(near if near and chooser.random() < 0.6 else STRANGERS)
    copy = value.copy()
    key = chooser.choice(list(value) if isinstance(value, dict) else range(len(value)))
    action = chooser.random()
    if action < 0.15:
        del copy[key]
    elif action < 0.3:
        return [*value, value[key]] if isinstance(value, list) else {**value, f"{key}_": value[key]}
    else:
        copy[key] = mutated(value[key], chooser)
    return copy


class Survey:
    def __init__(self, driver: subprocess.Popen[str]) -> None:
        self.driver = driver
        self.counts: collections.Counter[str] = collections.Counter()
        self.keywords: collections.Counter[str] = collections.Counter()
        self.seconds: list[float] = []

    def ask(self, schema: Any, values: list[Any], count: int) -> Any:
        assert self.driver.stdin
        assert self.driver.stdout
        texts = [json.dumps(value, ensure_ascii=False) for value in values]
        request = {"schema": json.dumps(schema), "texts": texts, "count": count}
        print(json.dumps(request), file=self.driver.stdin, flush=True)
        return json.loads(self.driver.stdout.readline())

    def add(self, path: Path) -> None:
        case = json.loads(path.read_text())
        schema, tests = case["schema"], case.get("tests", [])
        chooser = random.Random(0)
        valid = [test["data"] for test in tests if test["valid"]]
        others = [test["data"] for test in tests if not test["valid"]]
        others += [mutated(value, chooser) for value in valid for _ in range(5)]
        result = self.ask(schema, valid + others, 4)
        self.counts["schemas"] += 1
        if "error" in result:
            return print(f"{path.name}: {result['error']}")
        self.counts["accepted"] += 1
        self.seconds.append(result["seconds"])
        self.counts["valid examples"] += len(valid)
        self.counts["valid examples that can be written as they are"] += sum(
            result["matched"][: len(valid)]
        )
        self.keywords.update({keyword for keyword, _ in result["unenforced"]})
        if result["unenforced"]:
            return None
        self.counts["accepted and wholly enforced"] += 1
        self.counts["examples, mutations and random replies tried on those"] += len(
            result["matched"] + result["replies"]
        )
        passed = [
            it for it, matched in zip(valid + others, result["matched"], strict=True) if matched
        ]
        return self.judge(path, schema, passed + [json.loads(text) for text in result["replies"]])

    def judge(self, path: Path, schema: Any, values: list[Any]) -> None:
        judge = judge_of(schema)
        for value in values:
            try:
                error = next(judge.iter_errors(value), None)
            except (re.error, referencing.exceptions.Unresolvable):
                self.counts["that got through, and that jsonschema cannot judge"] += 1
                continue
            self.counts[f"that got through, and are {'invalid' if error else 'valid'}"] += 1
            if error:
                print(f"{path.name}: INVALID by {error.validator}: {error.message[:300]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take one file in this many")
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.folder.iterdir() if path.name.startswith(SUBSETS))
    pipe = subprocess.PIPE
    with subprocess.Popen(BIN_DIR / "oracle_schemas", stdin=pipe, stdout=pipe, text=True) as driver:
        survey = Survey(driver)
        for path in paths[:: arguments.every]:
            survey.add(path)
    print_table(["", "Count"], [[name, str(count)] for name, count in survey.counts.items()])
    print("Not enforced, by schemas:", dict(survey.keywords.most_common()))
    cuts = statistics.quantiles(survey.seconds, n=100)
    times = (1e3 * seconds for seconds in (cuts[49], cuts[98], max(survey.seconds)))
    print("To compile: median {:.1f} ms, 99th percentile {:.0f} ms, most {:.0f} ms".format(*times))


if __name__ == "__main__":
    main()
