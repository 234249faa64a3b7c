"""The page in Chromium, used as a visitor would."""

import re
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect
from servers import Hub
from support import ROOT, edit_json, run_json

# No character occurs twice, so a model learns this in a few steps.
MARKUP = "<img src=x>"


@pytest.fixture
def ingot(page: Page, site: str) -> Page:
    page.goto(site)
    expect(page.locator("#workbench")).to_be_visible()
    return page


def press(page: Page, button: str) -> None:
    """Presses a button, and waits for its task to end well."""
    page.get_by_role("button", name=button).click()
    expect(page.locator("#activity")).to_be_hidden()
    assert page.locator("#failure").is_hidden(), page.inner_text("#failure")


def drop(page: Page, name: str, contents: bytes) -> None:
    files = page.evaluate_handle(
        """([name, bytes]) => {
          const files = new DataTransfer();
          files.items.add(new File([Uint8Array.from(bytes)], name));
          return files;
        }""",
        [name, list(contents)],
    )
    page.dispatch_event("#drop-zone", "drop", {"dataTransfer": files})


def write_greedily(page: Page, prompt: str, count: int) -> str:
    page.get_by_role("link", name="Write").click()
    page.get_by_label("Prompt").fill(prompt)
    page.get_by_label("Tokens").fill(str(count))
    page.get_by_label("Temperature").fill("0")
    press(page, "Write")
    return page.text_content("#output") or ""


def assert_no_markup_and_no_overflow(page: Page) -> None:
    assert page.locator("img[src=x]").count() == 0
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_model_that_learns_markup_shows_it_as_text_and_opens_natively(
    ingot: Page, tmp_path: Path
) -> None:
    expect(ingot.locator("#adapter")).to_contain_text("subgroups")
    drop(ingot, f"{MARKUP}.txt", MARKUP.encode() * 100)
    expect(ingot.locator("#text-name")).to_have_text(f"{MARKUP}.txt")
    ingot.get_by_label("Size").select_option("toy")
    ingot.get_by_label("Steps", exact=True).fill("20")
    press(ingot, "Train")

    points = (ingot.get_attribute("polyline.training", "points") or "").split()
    depths = [float(point.split(",")[1]) for point in points]
    assert depths[-1] > depths[0] + 100
    assert ingot.locator("#samples b").all_text_contents() == ["Step 20"]
    assert re.search("<[a-z]", ingot.inner_text("#samples p"))
    assert ingot.inner_text("#model-name") == f"{MARKUP} model"
    assert_no_markup_and_no_overflow(ingot)

    written = write_greedily(ingot, "<img", 18)
    assert written == 2 * MARKUP
    assert_no_markup_and_no_overflow(ingot)

    ingot.get_by_role("link", name="Look inside").click()
    ingot.fill("#inspected", MARKUP + "x")
    press(ingot, "Read it")
    assert ingot.inner_text("#surprise") == ingot.inner_text("#attention") == MARKUP + "x"
    titles = ingot.locator("#surprise span").evaluate_all("(all) => all.map((one) => one.title)")
    bits = [float(title.split()[0]) for title in titles[1:]]
    assert max(bits) == bits[-1]
    assert_no_markup_and_no_overflow(ingot)

    with ingot.expect_download() as download:
        press(ingot, "Download")
    with zipfile.ZipFile(download.value.path()) as archive:
        archive.extractall(tmp_path)
    [folder] = tmp_path.iterdir()
    native = run_json("run", folder, "-p", "<img", "-n", 18, "--temperature", 0, "--device", "cpu")
    assert "<img" + native["text"] == written


def test_a_folder_from_disk_shows_the_chosen_head(
    ingot: Page, small_model: Path, tmp_path: Path
) -> None:
    folder = shutil.copytree(small_model, tmp_path / MARKUP)
    ingot.set_input_files("#model-folder", folder)
    expect(ingot.locator("#model-name")).to_have_text(MARKUP)
    ingot.get_by_role("link", name="Look inside").click()
    ingot.fill("#inspected", "the Work")
    press(ingot, "Read it")

    def percentages() -> tuple[float, ...]:
        expect(ingot.locator("#activity")).to_be_hidden()
        spans = ingot.locator("#attention span").all()
        return tuple(float((span.get_attribute("title") or "")[:-1]) for span in spans)

    seen = [percentages()]
    ingot.get_by_role("button", name="Head 1").click()
    seen.append(percentages())
    ingot.get_by_label("Layer").select_option("Layer 1")
    seen.append(percentages())
    ingot.locator("#attention span").nth(2).click()
    seen.append(percentages())
    assert len(set(seen)) == 4
    assert [sum(row) for row in seen] == pytest.approx([100] * 4, abs=8 * 0.05)
    assert seen[-1][3:] == (0,) * 5

    edit_json(folder / "config.json", model_type=MARKUP)
    ingot.set_input_files("#model-folder", folder)
    expect(ingot.get_by_role("alert")).to_contain_text(MARKUP)
    assert_no_markup_and_no_overflow(ingot)


def test_a_download_shows_progress_and_can_be_cancelled(ingot: Page, hub: Hub) -> None:
    ingot.get_by_text("Use a mirror").click()
    ingot.fill("#hub-endpoint", hub.endpoint)
    ingot.fill("#hub-name", "someone/small")
    hub.stalls = True
    ingot.get_by_role("button", name="Load").click()
    expect(ingot.get_by_role("status")).to_contain_text(re.compile(r"model.safetensors: .* of 0.4"))
    assert 0 < float(ingot.get_attribute("#progress", "value") or 0) <= 0.5
    press(ingot, "Cancel")
    assert ingot.inner_text("#model-name") == "None yet"

    hub.stalls = False
    press(ingot, "Load")
    assert ingot.inner_text("#model-name") == "someone/small"


def test_a_text_from_windows_is_read_as_the_program_reads_it(ingot: Page) -> None:
    drop(ingot, "notes.txt", ("é!\r\n" * 400).encode("utf-16"))
    ingot.get_by_label("Size").select_option("toy")
    ingot.get_by_label("Steps", exact=True).fill("1")
    press(ingot, "Train")
    expect(ingot.locator("#model-facts div").last).to_have_text("Vocabulary3")


def test_a_file_that_is_not_text_is_refused(ingot: Page) -> None:
    drop(ingot, "photo.jpg", b"\xff\xd8\xff" + (ROOT / "LICENSE").read_bytes()[:500])
    ingot.get_by_role("button", name="Train").click()
    expect(ingot.get_by_role("alert")).to_contain_text("photo.jpg is not text in UTF-8")


@pytest.mark.parametrize(
    ("removal", "reason"),
    [
        ("delete Navigator.prototype.gpu", "does not have WebGPU"),
        ("delete WebAssembly.Suspending", "lacks WebAssembly's JavaScript Promise Integration"),
    ],
    ids=["WebGPU", "JSPI"],
)
def test_a_missing_feature_is_explained(page: Page, site: str, removal: str, reason: str) -> None:
    page.add_init_script(removal)
    page.goto(site)
    expect(page.locator("#unavailable")).to_contain_text(reason)
    assert page.locator("#workbench").is_hidden()


def test_a_browser_that_offers_no_gpu_is_explained(
    launch: Callable[..., Browser], site: str
) -> None:
    with launch("--disable-gpu") as browser:
        page = browser.new_page()
        page.goto(site)
        expect(page.locator("#unavailable")).to_contain_text("offers no GPU")
