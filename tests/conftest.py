import functools
import os
from collections.abc import Callable
from pathlib import Path

import pytest
from support import DEVICES, ROOT, run

from families import random_model


@pytest.fixture(params=DEVICES)
def device(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def shakespeare() -> Path:
    folder = Path(os.environ.get("INGOT_TEST_DATA", ROOT.parent / "shared/data"))
    path = folder / "tinyshakespeare.txt"
    if not path.is_file():
        pytest.skip("needs tinyshakespeare.txt in the folder that INGOT_TEST_DATA names")
    return path


@pytest.fixture(scope="session")
def prose() -> Path:
    """Some English that is always at hand."""
    return ROOT / "LICENSE"


@pytest.fixture(scope="session")
def small_run(prose: Path) -> list[object]:
    """The start of a command line that trains in a moment."""
    shape = ["--layers", 1, "--heads", 2, "--width", 32, "--context", 16, "--batch", 4]
    return ["train", "--data", prose, "--device", "cpu", *shape]


@pytest.fixture(scope="session")
def character_model(small_run: list[object], tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("a model, café")
    run(*small_run, "--out", folder, "--steps", 200)
    return folder


@pytest.fixture(scope="module")
def saved(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Path]:
    """Gives the folder of a variant's random model."""

    @functools.cache
    def save(variant: str) -> Path:
        folder = tmp_path_factory.mktemp(variant)
        random_model(variant).save_pretrained(folder)
        return folder

    return save
