import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright
from servers import Hub, HubHandler, SiteHandler, serving
from support import ROOT, random_gpt2, run

# The browser's GPU is emulated, and compiles each kernel when it is first used.
PATIENCE_MILLISECONDS = 120_000
expect.set_options(timeout=PATIENCE_MILLISECONDS)

Launch = Callable[..., Browser]


@pytest.fixture(scope="session")
def launch() -> Iterator[Launch]:
    program = os.environ.get("INGOT_CHROMIUM") or shutil.which("chromium")
    if not program:
        reason = "needs chromium on PATH, or a Chrome that INGOT_CHROMIUM names"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with sync_playwright() as playwright:
        yield lambda *flags, **options: playwright.chromium.launch(
            executable_path=program, args=flags, **options
        )


@pytest.fixture(scope="session")
def browser(launch: Launch) -> Iterator[Browser]:
    with launch("--enable-unsafe-webgpu") as browser:
        yield browser


@pytest.fixture(scope="session")
def site() -> Iterator[str]:
    folder = ROOT / "build/web/site"
    assert folder.is_dir(), "run scripts/web --build"
    with serving(partial(SiteHandler, directory=folder)) as address:
        yield address


@contextmanager
def blank_tab(browser: Browser) -> Iterator[Page]:
    """With an empty cache. An exception that nothing in it caught is a failure."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        uncaught: list[Exception] = []
        page.on("pageerror", lambda error: uncaught.append(error))
        yield page
        assert uncaught == []


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with blank_tab(browser) as page:
        yield page


@pytest.fixture(scope="module")
def shared_page(browser: Browser) -> Iterator[Page]:
    """For tests that share a device, as each new one takes many seconds to compile its kernels."""
    with blank_tab(browser) as page:
        yield page


@pytest.fixture
def hub(small_model: Path) -> Iterator[Hub]:
    hub = Hub({"someone/small": small_model})
    with serving(partial(HubHandler, hub)) as hub.endpoint:
        yield hub
        hub.resume.set()


@pytest.fixture(scope="session")
def small_model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Random weights from transformers, with the characters of the licence for tokens."""
    folder = tmp_path_factory.mktemp("small")
    shape = ["--layers", 1, "--heads", 1, "--width", 8, "--steps", 1, "--device", "cpu"]
    run("train", "--data", ROOT / "LICENSE", "--out", folder, *shape)
    character_count = len(set((ROOT / "LICENSE").read_text()))
    random_gpt2(vocab_size=character_count, n_positions=32, n_embd=64).save_pretrained(folder)
    return folder
