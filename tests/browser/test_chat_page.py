"""The page that `ingot serve` has at its root."""

from pathlib import Path

from playwright.sync_api import Page, expect
from serving import save_chat_model, serve


def test_a_conversation_behind_a_key(page: Page, tmp_path: Path) -> None:
    save_chat_model(tmp_path, context=64)
    with serve(tmp_path, "--api-key", "secret", "--name", "<b>small</b>") as served:
        page.goto(served.url)
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.get_by_label("API key").fill("secret")
        draft = page.get_by_label("Message")
        draft.fill("<i>Hello</i>")
        expect(page.get_by_role("heading")).to_have_text("<b>small</b>")
        draft.press("Enter")
        expect(page.locator(".user")).to_have_text("<i>Hello</i>")
        expect(page.locator(".assistant")).not_to_be_empty()
        expect(page.get_by_role("button", name="Send")).to_be_visible()

        draft.fill("too long " * 40)
        draft.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("the context is 64")
        expect(draft).to_have_value(("too long " * 40).strip())
