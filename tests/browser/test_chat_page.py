"""The page that `ingot serve` has at its root."""

import json
import random
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import Page, Route, expect
from servers import SiteHandler, serving
from serving import Served, save_chat_model, serve
from sighted import photo, save_sighted


@pytest.fixture(scope="module")
def served(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Served]:
    folder = tmp_path_factory.mktemp("chat")
    save_chat_model(folder, context=64)
    with serve(folder, "--api-key", "secret", "--name", "<b>small</b>") as served:
        yield served


def say(page: Page, text: str) -> None:
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")
    expect(page.get_by_role("button", name="Send")).to_be_visible()


def script(page: Page, content: str, reasoning: str = "", ending: str = "data: [DONE]\n\n"):
    """Stands in for the model, three characters at a time. Returns the requests as they come."""
    requests = []
    deltas = [
        {name: text[start : start + 3]}
        for name, text in (("reasoning_content", reasoning), ("content", content))
        for start in range(0, len(text), 3)
    ]
    body = "".join(f"data: {json.dumps({'choices': [{'delta': it}]})}\n\n" for it in deltas)

    def answer(route: Route) -> None:
        requests.append(route.request.post_data_json)
        route.fulfill(body=body + ending, content_type="text/event-stream")

    page.route("**/v1/chat/completions", answer)
    return requests


def test_a_conversation_behind_a_key(page: Page, served: Served) -> None:
    page.goto(served.url)
    expect(page.get_by_role("alert")).to_contain_text("API key")
    page.get_by_label("API key").fill("secret")
    page.get_by_role("button", name="Settings").click()
    expect(page.get_by_role("heading")).to_have_text("<b>small</b>")
    page.get_by_label("Most tokens").fill("12")
    page.get_by_label("Temperature").fill("0")
    say(page, "<i>Hello</i>")
    expect(page.locator(".user")).to_have_text("<i>Hello</i>")
    expect(page.locator(".answer")).not_to_be_empty()
    expect(page.locator("footer")).to_contain_text("12 tokens")
    expect(page.locator("footer")).to_contain_text("cut off")

    say(page, "too long " * 40)
    expect(page.get_by_role("alert")).to_contain_text("the context is 64")
    expect(page.get_by_label("Message")).to_have_value(("too long " * 40).strip())
    expect(page.locator(".user")).to_have_count(1)


MARKDOWN = """## A *title*
Some **bold *and* more**, `a < b`, snake_case_name, 2 * 3 * 4 and [a link](https://example.org/a_(b)).

3. three
   - inner
4. four

> quoted

| name | size |
|---|--:|
| a \\| b | 1 |

```python
def f():  # **not bold**
    return "<b>"
"""


def test_markdown_and_folded_reasoning(page: Page, served: Served) -> None:
    script(page, MARKDOWN, reasoning="Let me *think*.")
    page.goto(served.url)
    say(page, "Hello")
    expected = {
        "h3 em": ["title"],
        "strong": ["bold and more"],
        "p em": ["and"],
        "p code": ["a < b"],
        "a[href='https://example.org/a_(b)']": ["a link"],
        "ol[start='3'] > li > p": ["three", "four"],
        "ol ul li": ["inner"],
        "blockquote": ["quoted"],
        "td": ["a | b", "1"],
        "td.right": ["1"],
        "pre": ['def f():  # **not bold**\n    return "<b>"\n'],
        "pre .keyword": ["def", "return"],
    }
    for selector, texts in expected.items():
        expect(page.locator(f".answer {selector}")).to_have_text(texts)
    expect(page.get_by_text("Let me think.")).to_be_hidden()
    page.get_by_role("log").get_by_text("Reasoning").click()
    expect(page.get_by_text("Let me think.")).to_be_visible()


def test_a_reply_never_becomes_markup(page: Page, served: Served) -> None:
    pieces = ["<img src=/seen>", "<b id=own>", "[a](javascript:void(0))", "![b](/seen)", "&lt;"]
    pieces += ["[c](data:text/html,c)", f"![d]({served.url}/seen)", '[e](https://a.test/"title=e)']
    marks = ["*", "**", "_", "`", "\n```", "\n", "\n\n", "\n> ", "\n- ", "|", "\n|-|\n", "[", "]("]
    text = "\n\n".join(pieces) + "\n\n" + "".join(random.Random(0).choices(pieces + marks, k=600))
    script(page, text, reasoning=text)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(served.url)
    say(page, "Hello")
    expect(page.locator(".answer p").first).to_have_text("<img src=/seen>")
    made = page.locator(".prose *").evaluate_all(
        "all => all.map(it => [it.localName, it.getAttributeNames(), it.protocol ?? 'http:'])"
    )
    tags = "p a span em strong code pre figure figcaption button ul li blockquote table tr th td hr"
    assert {tag for tag, _, _ in made} <= set(tags.split())
    attributes = {name for _, names, _ in made for name in names}
    assert attributes <= {"class", "href", "title", "target", "rel", "type"}
    assert {protocol for _, _, protocol in made} == {"http:", "https:"}
    assert not [url for url in fetched if "seen" in url]


def test_unclosed_marks_are_shown_promptly(page: Page, served: Served) -> None:
    script(page, "\n\n".join(mark * 3000 for mark in ("*a ", "[", "> ", "- x", "`` ` ", "_a ")))
    page.goto(served.url)
    start = time.monotonic()
    say(page, "Hello")
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    assert time.monotonic() - start < 20


def test_conversations_and_their_settings_survive_a_reload(page: Page, served: Served) -> None:
    requests = script(page, "An answer", reasoning="Hm")
    page.goto(served.url)
    foreign = {"ingot.chat.a": '{"version": 2, "messages": []}', "ingot.chat.b": "{"}
    page.evaluate("items => { Object.assign(localStorage, items) }", foreign)
    page.get_by_role("button", name="Settings").click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Top-p").fill("0.5")
    say(page, "First")
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    page.reload()
    expect(page.locator(".answer")).to_have_text("An answer")
    say(page, "Second")
    expect(page.locator(".answer")).to_have_text(["An answer"] * 2)
    said = [("system", "Be brief."), ("user", "First"), ("assistant", "An answer")]
    assert [tuple(it.values()) for it in requests[1]["messages"]] == [*said, ("user", "Second")]
    assert requests[1]["top_p"] == 0.5
    assert "temperature" not in requests[1]
    with page.expect_response("**/v1/chat/completions"):
        page.get_by_role("button", name="Retry").click()
    assert requests[2] == requests[1]

    page.get_by_role("button", name="New chat").click()
    script(page, "Half", ending="")
    say(page, "Other")
    expect(page.get_by_role("alert")).to_contain_text("closed before the reply ended")
    page.reload()
    expect(page.locator(".answer")).to_have_text("Half")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete Other").click()
    page.get_by_role("button", name="First", exact=True).click()
    expect(page.locator(".user")).to_have_text(["First", "Second"])
    stored = page.evaluate("({ ...localStorage })")
    assert stored.items() >= foreign.items()
    assert [json.loads(stored[name])["version"] for name in stored.keys() - foreign] == [1]


def test_only_an_allowed_site_can_call_the_server(page: Page, tmp_path: Path) -> None:
    save_chat_model(tmp_path)
    ask = """url => fetch(url, { headers: { Authorization: "Bearer key" } })
        .then(response => response.status, () => "refused")"""
    files = partial(SiteHandler, directory=tmp_path)
    with (
        serving(files) as friend,
        serving(files) as stranger,
        serve(tmp_path, "--api-key", "key", "--allow-origin", friend) as served,
    ):
        for site, expected in ((friend, 200), (stranger, "refused")):
            page.goto(site)
            assert page.evaluate(ask, f"{served.url}/v1/models") == expected


def test_a_picture_is_sent_and_kept(page: Page, tmp_path: Path) -> None:
    save_sighted("qwen3_vl", tmp_path)
    photo(40, 30).save(tmp_path / "photo.png")
    with serve(tmp_path) as served:
        page.goto(served.url)
        page.locator("#files").set_input_files(tmp_path / "photo.png")
        expect(page.get_by_label("Remove picture 1")).to_be_visible()
        with page.expect_request("**/v1/chat/completions") as asked:
            say(page, "What is this?")
        expect(page.locator("footer")).to_contain_text("token")
        parts = asked.value.post_data_json["messages"][0]["content"]
        assert [part["type"] for part in parts] == ["image_url", "text"]
        expect(page.get_by_role("button", name="Retry")).to_be_visible()
        page.reload()
        expect(page.locator(".user img")).to_have_js_property("naturalWidth", 40)
