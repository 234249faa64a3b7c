"""Downloads, against a hub and its file storage that run on loopback."""

import hashlib
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir
from support import error_of, run, run_json

NAME = "someone/model"


@dataclass
class Request:
    method: str
    at_storage: bool
    file: str
    token: str | None
    first_byte: int


@dataclass
class Hub:
    """Serves weights through a redirect to a second server, as the real one does."""

    files: dict[str, bytes]
    home: Path
    commit: str = "a" * 40
    endpoint: str = ""
    storage: str = ""
    status: int | None = None  # Answers everything with this.
    etag: str | None = None
    byte_budget: int | None = None  # The storage hangs up once it has sent this much in all.
    honours_ranges: bool = True
    requests: list[Request] = field(default_factory=list)

    def env(self, **extra: str) -> dict[str, str]:
        plain = {"HF_HUB_CACHE": "", "HF_HUB_OFFLINE": "", "HF_TOKEN": "", "no_proxy": "127.0.0.1"}
        return {**plain, "HF_ENDPOINT": self.endpoint, "HF_HOME": str(self.home), **extra}

    def downloads(self) -> list[str]:
        return [request.file for request in self.requests if request.method == "GET"]

    def cached(self, file: str) -> bytes:
        path = hf_hub_download(NAME, file, cache_dir=self.home / "hub", local_files_only=True)
        return Path(path).read_bytes()


def make_handler(hub: Hub, at_storage: bool) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_: Any) -> None:
            pass

        def answer(self, status: int, headers: dict[str, object], body: bytes = b"") -> None:
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "HEAD":
                return
            if at_storage and hub.byte_budget is not None:
                body = body[: hub.byte_budget]
                hub.byte_budget -= len(body)
            self.wfile.write(body)

        def do_GET(self) -> None:
            file = self.path.rsplit("/", 1)[1]
            first = int(self.headers.get("Range", "bytes=0-")[6:-1])
            token = self.headers.get("Authorization")
            hub.requests.append(Request(self.command, at_storage, file, token, first))
            if not hub.status and self.path == f"/api/models/{NAME}/revision/main":
                listing = {"siblings": [{"rfilename": name} for name in hub.files]}
                return self.answer(200, {}, json.dumps(listing).encode())
            if hub.status or file not in hub.files or not self.path.startswith(f"/{NAME}/"):
                return self.answer(hub.status or 404, {})

            body = hub.files[file]
            etag = f'"{hub.etag or hashlib.sha256(body).hexdigest()}"'
            headers: dict[str, object] = {"X-Repo-Commit": hub.commit}
            if file.endswith((".safetensors", ".gguf")) and not at_storage:
                linked = {"X-Linked-Etag": etag, "X-Linked-Size": len(body)}
                return self.answer(302, {**headers, **linked, "Location": hub.storage + self.path})
            if first and hub.honours_ranges:
                return self.answer(206, headers, body[first:])
            return self.answer(200, {**headers, "ETag": etag}, body)

        do_HEAD = do_GET

    return Handler


@pytest.fixture
def hub(character_model: Path, tmp_path: Path) -> Iterator[Hub]:
    hub = Hub({path.name: path.read_bytes() for path in character_model.iterdir()}, tmp_path / "hf")
    servers = [
        ThreadingHTTPServer(("127.0.0.1", 0), make_handler(hub, role)) for role in (False, True)
    ]
    hub.endpoint, hub.storage = (f"http://127.0.0.1:{server.server_port}" for server in servers)
    for server in servers:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield hub
    for server in servers:
        server.shutdown()
        server.server_close()


def test_only_what_a_command_needs_is_fetched_once(hub: Hub) -> None:
    for _ in range(2):
        run_json("tokenize", NAME, "-p", "a", env=hub.env())
    assert hub.downloads() == ["tokenizer.json", "tokenizer_config.json"]


def test_huggingface_hub_reads_our_cache(hub: Hub) -> None:
    run_json("inspect", NAME, env=hub.env())
    assert hub.cached("model.safetensors") == hub.files["model.safetensors"]
    report = scan_cache_dir(hub.home / "hub")
    assert not report.warnings
    assert [(repo.repo_id, list(repo.refs)) for repo in report.repos] == [(NAME, ["main"])]


def test_we_read_huggingface_hubs_cache(hub: Hub) -> None:
    cache = hub.home / "elsewhere"
    hf_hub_download(NAME, "tokenizer.json", cache_dir=cache, endpoint=hub.endpoint, token=False)
    hub.requests.clear()
    env = hub.env(HF_HUB_CACHE=str(cache), HF_HUB_OFFLINE="1")
    assert len(run_json("tokenize", NAME, "-p", "abc", env=env)["ids"]) == 3
    assert "HF_HUB_OFFLINE" in error_of("inspect", NAME, env=env)
    assert not hub.requests


def test_the_token_goes_to_the_endpoint_alone(hub: Hub) -> None:
    run_json("inspect", NAME, env=hub.env(HF_TOKEN="made-up"))
    seen = {(request.at_storage, request.token) for request in hub.requests}
    assert seen == {(False, "Bearer made-up"), (True, None)}


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_download_resumes(hub: Hub, honours_ranges: bool) -> None:
    hub.byte_budget, hub.honours_ranges = 20_000, honours_ranges
    assert "Run again to continue" in error_of("inspect", NAME, env=hub.env())
    assert not list(hub.home.glob("hub/*/snapshots/*/model.safetensors"))
    hub.byte_budget = None
    run_json("inspect", NAME, env=hub.env())
    assert hub.requests[-1].first_byte == 20_000
    assert hub.cached("model.safetensors") == hub.files["model.safetensors"]


def test_the_cache_serves_when_the_hub_does_not(hub: Hub) -> None:
    expected = run_json("inspect", NAME, env=hub.env())
    hub.status = 503
    assert run_json("inspect", NAME, env=hub.env()) == expected
    assert "HTTP 503" in error_of("tokenize", NAME, "-p", "a", env=hub.env())


def test_a_new_commit_fetches_only_what_changed(hub: Hub) -> None:
    run_json("inspect", NAME, env=hub.env())
    hub.requests.clear()
    hub.commit = "b" * 40
    config = {**json.loads(hub.files["config.json"]), "activation_function": "relu"}
    hub.files["config.json"] = json.dumps(config).encode()
    assert run_json("inspect", NAME, env=hub.env())["config"]["activation"] == "relu"
    assert hub.downloads() == ["config.json"]
    assert hub.cached("config.json") == hub.files["config.json"]


def test_a_tag_names_a_gguf(hub: Hub, character_model: Path, tmp_path: Path) -> None:
    run("convert", character_model, tmp_path / "model.gguf", "--type", "f16")
    others = ["model-BF16.gguf", "mmproj-F16.gguf", "model-UD-F16.gguf", "../up-F16.gguf"]
    hub.files = dict.fromkeys(others, b"")
    hub.files["model-F16.gguf"] = (tmp_path / "model.gguf").read_bytes()
    expected = run_json("inspect", tmp_path / "model.gguf")
    assert run_json("inspect", f"{NAME}:f16", env=hub.env()) == expected
    assert hub.cached("model-F16.gguf") == hub.files["model-F16.gguf"]
    assert "no Q8_0 file. It has model-F16.gguf" in error_of(
        "inspect", f"{NAME}:Q8_0", env=hub.env()
    )
    assert "no GGUF file" in error_of("inspect", "someone/typo:F16", env=hub.env())

    hub.status = 503
    assert run_json("inspect", f"{NAME}:F16", env=hub.env()) == expected
    hub.requests.clear()
    offline = hub.env(HF_HUB_OFFLINE="1")
    assert run_json("inspect", f"{NAME}:F16", env=offline) == expected
    assert "HF_HUB_OFFLINE" in error_of("inspect", f"{NAME}:BF16", env=offline)
    assert not hub.requests


def test_refusals_are_explained(hub: Hub) -> None:
    assert "models/typo is not a folder, and the hub" in error_of(
        "inspect", "models/typo", env=hub.env()
    )
    hub.status = 401
    assert "HF_TOKEN" in error_of("inspect", NAME, env=hub.env())


def test_an_etag_that_is_a_path_writes_nothing(hub: Hub) -> None:
    hub.etag = "../outside"
    assert "ETag" in error_of("inspect", NAME, env=hub.env())
    assert not hub.home.exists()
