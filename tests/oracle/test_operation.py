"""The server's log, its metrics, and the pages of other sites."""

import http.client
import json
import re
import time

import pydantic
import pytest
from serving import save_chat_model, serve
from support import error_of

SECRET = [{"role": "user", "content": "my secret"}]
FRIEND = "https://friend.test"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_chat_model(folder, 4096)
    return folder


def call(served, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(served.url.removeprefix("http://"))
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method, path, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        text = response.read().decode()
    connection.close()
    return response.status, response.headers, text


def metrics(served, request_count):
    """By their names and labels, once so many requests of chats have ended."""
    for _ in range(3000):
        _, headers, text = call(served, "GET", "/metrics")
        assert headers["Content-Type"].startswith("text/plain; version=0.0.4")
        samples = re.findall(
            r'^ingot_(\w+(?:\{(?:\w+="[^"\\]*",?)+\})?) (\S+)$', text, re.MULTILINE
        )
        assert len(samples) == sum(not line.startswith("#") for line in text.splitlines())
        if sum(int(value) for name, value in samples if "/v1/chat" in name) == request_count:
            return {name: float(value) for name, value in samples}
        time.sleep(0.01)
    raise TimeoutError


def test_requests_are_logged_and_counted_without_their_text(model, capfd):
    with serve(model) as served:
        client = served.client()
        request = {"model": "", "messages": SECRET, "extra_body": {"ignore_eos": True}}
        usage = client.chat.completions.create(**request, max_tokens=5).usage
        assert [*client.chat.completions.create(**request, max_tokens=7, stream=True)]
        assert call(served, "POST", "/v1/chat/completions", {"messages": "my secret"})[0] == 400
        embedded = client.embeddings.create(model="", input="my secret").usage.prompt_tokens
        for path in ("/a%0Ab%1B%22", "/v1/other?my-secret", "/a/b/c/d/e/f"):
            assert call(served, "GET", path)[0] == 404
        counts = metrics(served, 3)
        with client.chat.completions.create(**request, max_tokens=4000, n=8, stream=True) as stream:
            next(stream)
        metrics(served, 4)

    assert counts['requests_total{route="/v1/chat/completions",status="200"}'] == 2
    assert counts['requests_total{route="other",status="404"}'] == 3
    assert counts["prompt_tokens_total"] == 2 * usage.prompt_tokens + embedded
    assert counts["written_tokens_total"] == 12
    buckets = [value for name, value in counts.items() if "first_token_seconds_bucket" in name]
    assert buckets == sorted(buckets)
    assert buckets[-1] == counts["first_token_seconds_count"] == 2
    assert 0 < counts["first_token_seconds_sum"] <= counts["reply_seconds_sum"]

    log = capfd.readouterr().err
    assert "secret" not in log
    lines = re.findall(r"^\d{4}-\d\d-\d\dT[\d:]{8}Z (.*)", log, re.MULTILINE)
    chat = r'"POST /v1/chat/completions"'
    for expected in (
        rf"{chat} 200 seconds=\S+ prompt={usage.prompt_tokens} cached=0 written=5 first_token=\S+",
        rf"{chat} 200 .* written=7 first_token=\S+",
        rf"{chat} 400 seconds=\S+ error=invalid_request",
        rf"{chat} 200 .* error=abandoned",
        r'"GET /a\\nb\\x1b\\"" 404 .*',
    ):
        assert sum(bool(re.fullmatch(expected, line)) for line in lines) == 1, (expected, lines)
    assert len(lines) == 8


@pytest.mark.parametrize("key", [[], ["--api-key", "key"]])
def test_only_an_allowed_origin_may_read_replies(model, key):
    allowed = ["--allow-origin", "HTTPS://Friend.test:443/", "--allow-origin", "http://b.test:81"]
    body = {"prompt": "a", "max_tokens": 1, "stream": True}
    asking = {"Access_Control_Request_Headers": "authorization, x-own"}
    with serve(model, *allowed, *key) as served:
        for origin in (FRIEND, "http://b.test:81"):
            status, headers, _ = call(served, "OPTIONS", "/v1/completions", Origin=origin, **asking)
            assert (status, headers["Access-Control-Allow-Origin"]) == (204, origin)
            assert headers["Access-Control-Allow-Headers"] == "authorization, x-own"
        for sent, expected in (("Bearer key", 200), ("", 401 if key else 200)):
            status, headers, _ = call(
                served, "POST", "/v1/completions", body, Origin=FRIEND, Authorization=sent
            )
            assert (status, headers["Access-Control-Allow-Origin"]) == (expected, FRIEND)
        for origin in ("http://friend.test", f"{FRIEND}.other.test", "http://b.test", "null"):
            for method in ("OPTIONS", "POST"):
                status, headers, _ = call(served, method, "/v1/completions", body, Origin=origin)
                assert (status, headers["Access-Control-Allow-Origin"]) == (
                    401 if key else 403,
                    None,
                )


@pytest.mark.parametrize("url", ["*", "friend.test", "https://friend.test/page", "https://*.test"])
def test_an_origin_is_one_site(model, url):
    assert "one site" in error_of("serve", model, "--allow-origin", url, status=2)


class Tagged(pydantic.BaseModel):
    sizes: set[bool] = pydantic.Field(max_length=2)
    path: str = pydantic.Field(max_length=3, json_schema_extra={"format": "path"})


def test_the_clients_own_strict_schema_is_served_with_a_warning(model):
    with serve(model) as served:
        raw = served.client().chat.completions.with_raw_response.parse(
            model="", messages=SECRET, response_format=Tagged, reasoning_effort="none"
        )
    assert raw.headers["X-Unenforced-Keywords"] == "format, uniqueItems"
    assert isinstance(raw.parse().choices[0].message.parsed, Tagged)
