"""Fails if a test was skipped that tests/expected_skips.toml does not list.

Takes the section that applies beside `always`, and a folder of JUnit reports.
"""

import sys
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from xml.etree import ElementTree

EXPECTED = Path(__file__).resolve().parents[1] / "tests/expected_skips.toml"


def skips_in(report: Path) -> Iterator[tuple[str, str]]:
    """Each skipped test's name and reason."""
    for case in ElementTree.parse(report).iter("testcase"):
        for skip in case.iter("skipped"):
            yield f"{case.get('classname')}.{case.get('name')}", skip.get("message", "")


def main(section: str, folder: str) -> int:
    sections = tomllib.loads(EXPECTED.read_text())
    expected = [*sections["always"].items(), *sections[section].items()]
    reports = sorted(Path(folder).glob("*.xml"))
    if not reports:
        print(f"{folder} has no reports")
        return 1
    unexpected = [
        f"{name} was skipped, and {EXPECTED.name} does not expect it: {reason}"
        for report in reports
        for name, reason in skips_in(report)
        if not any(
            words in reason and fnmatch(name, pattern)
            for words, patterns in expected
            for pattern in patterns
        )
    ]
    print(*unexpected, sep="\n", end="\n" if unexpected else "")
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
