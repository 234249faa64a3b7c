"""Downloads, against a hub and its file storage that run on loopback."""

import hashlib
import json
import os
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import gguf
import pytest
from gguf_support import rewrite, split
from huggingface_hub import hf_hub_download, scan_cache_dir
from support import error_of, run, run_json

from families import random_model

NAME = "someone/model"
# Needs all the weights and no tokenizer.
LOGITS = ["logits", "--ids", "1,2", "--device", "cpu"]
LOAD = [*LOGITS, "--out", os.devnull]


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
    revision: str = "main"  # The only branch.
    limited_count: int = 0  # So many requests are told to wait.
    garbled_count: int = 0  # So many downloads have a wrong last byte.
    reason: str | None = None
    is_data_set: bool = False
    requests: list[Request] = field(default_factory=list)
    stored_bytes_sent: Counter[str] = field(default_factory=Counter)  # By file.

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
            if at_storage:
                hub.stored_bytes_sent[self.file] += len(body)
            self.wfile.write(body)

        def do_GET(self) -> None:
            # A proxy is given the whole address.
            self.path = urlsplit(self.path).path
            if hub.is_data_set:
                assert at_storage or "/datasets/" in self.path
                self.path = self.path.replace("/api/datasets/", "/api/models/").removeprefix(
                    "/datasets"
                )
            file = self.file = unquote(self.path.split("/", 5)[5])
            start, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
            first = int(start)
            token = self.headers.get("Authorization")
            hub.requests.append(Request(self.command, at_storage, file, token, first))
            if hub.limited_count:
                hub.limited_count -= 1
                return self.answer(429, {"Retry-After": 1})
            if hub.reason:
                return self.answer(403, {"X-Error-Message": hub.reason})
            revision = unquote(self.path.split("/")[6 if self.path.startswith("/api/") else 4])
            if revision not in (hub.revision, hub.commit):
                return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
            if not hub.status and self.path.startswith(f"/api/models/{NAME}/revision/"):
                listing = {"siblings": [{"rfilename": name} for name in hub.files]}
                return self.answer(200, {}, json.dumps(listing).encode())
            if hub.status or file not in hub.files or not self.path.startswith(f"/{NAME}/"):
                return self.answer(hub.status or 404, {})

            body = hub.files[file]
            is_large = file.endswith((".safetensors", ".gguf"))
            digest = (
                hashlib.sha256(body) if is_large else hashlib.sha1(b"blob %d\0" % len(body) + body)
            )
            etag = f'"{hub.etag or digest.hexdigest()}"'
            headers: dict[str, object] = {"X-Repo-Commit": hub.commit}
            if hub.garbled_count and self.command == "GET" and at_storage == is_large:
                hub.garbled_count -= 1
                body = body[:-1] + b" "
            if is_large and not at_storage:
                linked = {"X-Linked-Etag": etag, "X-Linked-Size": len(body)}
                return self.answer(302, {**headers, **linked, "Location": hub.storage + self.path})
            if (first or last) and hub.honours_ranges:
                return self.answer(206, headers, body[first : int(last) + 1 if last else None])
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


def logits_of(name: object, env: dict[str, str] | None = None) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "logits.npy")
        run(*LOGITS, "--out", path, name, env=env)
        return path.read_bytes()


def test_only_what_a_command_needs_is_fetched_once(hub: Hub) -> None:
    for _ in range(2):
        run_json("tokenize", NAME, "-p", "a", env=hub.env())
    assert hub.downloads() == ["tokenizer.json", "tokenizer_config.json"]


def test_huggingface_hub_reads_our_cache(hub: Hub) -> None:
    run(*LOAD, NAME, env=hub.env())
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
    assert "HF_HUB_OFFLINE" in error_of(*LOAD, NAME, env=env)
    assert not hub.requests


def test_models_lists_what_huggingface_hub_counts(hub: Hub) -> None:
    cache = hub.home / "hub"
    assert run("models", env=hub.env()).stdout == f"No models in {cache}\n"
    run(*LOAD, NAME, env=hub.env())
    hub.commit = "b" * 40
    hub.files["model-Q8_0.gguf"] = b"GGUF" * 1000
    for file in ("model-Q8_0.gguf", "model.safetensors"):
        hf_hub_download(NAME, file, cache_dir=cache, endpoint=hub.endpoint, token=False)
    [repository] = scan_cache_dir(cache).repos
    (cache / "datasets--someone--texts").mkdir()
    hub.requests.clear()

    expected = {
        "name": NAME,
        "folder": str(repository.repo_path),
        "size_bytes": repository.size_on_disk,
        "safetensors": True,
        "gguf_files": ["model-Q8_0.gguf"],
    }
    assert run_json("models", env=hub.env())["models"] == [expected]
    assert "safetensors, model-Q8_0.gguf\n" in run("models", env=hub.env()).stdout
    assert not hub.requests


def test_models_lists_unfinished_and_damaged_ones(hub: Hub) -> None:
    hub.byte_budget = 20_000
    error_of(*LOAD, NAME, env=hub.env())
    finished = scan_cache_dir(hub.home / "hub").size_on_disk
    without_links = hub.home / "hub/models--damaged/snapshots" / hub.commit
    without_links.mkdir(parents=True)
    (without_links / "model.safetensors.index.json").write_text("{")

    result = run("models", "--json", env=hub.env())
    models = json.loads(result.stdout)["models"]
    listed = [(model["name"], model["size_bytes"], model["safetensors"]) for model in models]
    assert listed == [("damaged", 1, False), (NAME, finished + 20_000, False)]
    assert "damaged is listed only in part" in result.stderr


def test_the_token_goes_to_the_endpoint_alone(hub: Hub) -> None:
    run(*LOAD, NAME, env=hub.env(HF_TOKEN="made-up"))
    seen = {(request.at_storage, request.token) for request in hub.requests}
    assert seen == {(False, "Bearer made-up"), (True, None)}


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_download_resumes(hub: Hub, honours_ranges: bool) -> None:
    hub.byte_budget, hub.honours_ranges = 20_000, honours_ranges
    assert "Run again to continue" in error_of(*LOAD, NAME, env=hub.env())
    assert not list(hub.home.glob("hub/*/snapshots/*/model.safetensors"))
    hub.byte_budget = None
    run(*LOAD, NAME, env=hub.env())
    assert hub.requests[-1].first_byte == 20_000
    assert hub.cached("model.safetensors") == hub.files["model.safetensors"]


def test_the_cache_serves_when_the_hub_does_not(hub: Hub) -> None:
    expected = logits_of(NAME, env=hub.env())
    hub.status = 503
    assert logits_of(NAME, env=hub.env()) == expected
    assert "HTTP 503" in error_of("tokenize", NAME, "-p", "a", env=hub.env())


def test_a_new_commit_fetches_only_what_changed(hub: Hub) -> None:
    run(*LOAD, NAME, env=hub.env())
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
    expected = logits_of(tmp_path / "model.gguf")
    assert logits_of(f"{NAME}:f16", env=hub.env()) == expected
    assert hub.cached("model-F16.gguf") == hub.files["model-F16.gguf"]
    assert "no Q8_0 file. It has model-F16.gguf" in error_of(*LOAD, f"{NAME}:Q8_0", env=hub.env())
    assert "no GGUF file" in error_of(*LOAD, "someone/typo:F16", env=hub.env())

    hub.status = 503
    assert logits_of(f"{NAME}:F16", env=hub.env()) == expected
    hub.requests.clear()
    offline = hub.env(HF_HUB_OFFLINE="1")
    assert logits_of(f"{NAME}:F16", env=offline) == expected
    assert "HF_HUB_OFFLINE" in error_of(*LOAD, f"{NAME}:BF16", env=offline)
    assert not hub.requests


def test_refusals_are_explained(hub: Hub) -> None:
    assert "models/typo is not a folder, and the hub" in error_of(
        *LOAD, "models/typo", env=hub.env()
    )
    hub.status = 401
    assert "HF_TOKEN" in error_of(*LOAD, NAME, env=hub.env())


def test_an_etag_that_is_a_path_writes_nothing(hub: Hub) -> None:
    hub.etag = "../outside"
    assert "ETag" in error_of(*LOAD, NAME, env=hub.env())
    assert not hub.home.exists()


def test_a_rate_limit_is_waited_out(hub: Hub) -> None:
    hub.limited_count = 1
    assert "asked again in 1 s" in run(*LOAD, NAME, env=hub.env()).stderr
    # With a copy at hand there is no need to.
    hub.limited_count = 1
    assert "read from the cache" in run(*LOAD, NAME, env=hub.env()).stderr


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_wrong_bytes_never_enter_the_cache(hub: Hub, file: str) -> None:
    if file != "config.json":
        hf_hub_download(
            NAME, "config.json", cache_dir=hub.home / "hub", endpoint=hub.endpoint, token=False
        )
    hub.garbled_count = 99
    error = error_of(*LOAD, NAME, env=hub.env())
    assert f"cannot download {file} of {NAME}: its bytes do not have the hash" in error
    hub.garbled_count = 1
    run(*LOAD, NAME, env=hub.env())
    assert hub.cached(file) == hub.files[file]


def test_a_failed_update_leaves_the_old_copy_to_load_offline(hub: Hub) -> None:
    line = ["run", NAME, "--device", "cpu", "--temperature", 0, "-n", 8]
    old = run(*line, env=hub.env()).stdout
    hub.commit, hub.byte_budget = "b" * 40, 1000
    hub.files["model.safetensors"] = hub.files["model.safetensors"][:-4] + b"\0\0\0\x3f"
    assert "cannot download" in error_of(*line, env=hub.env())
    assert run(*line, env=hub.env(HF_HUB_OFFLINE="1")).stdout == old
    # This does not read the tokenizer, which must come along all the same.
    hub.byte_budget = None
    run(*LOAD, NAME, env=hub.env())
    for file in ["model.safetensors", "tokenizer.json"]:
        assert hub.cached(file) == hub.files[file]


def test_huggingface_hub_s_variables_are_followed(
    hub: Hub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def tokens_sent(**variables: str) -> set[str | None]:
        hub.requests.clear()
        run_json("tokenize", NAME, "-p", "a", env=hub.env(HOME=str(tmp_path), **variables))
        return {request.token for request in hub.requests}

    monkeypatch.chdir(tmp_path)
    (tmp_path / "key").write_text("made-up\n")
    assert tokens_sent(HF_HOME="~/hf", HF_TOKEN_PATH="${HOME}/key") == {"Bearer made-up"}
    assert sorted(it.name for it in tmp_path.iterdir()) == ["hf", "key"]
    assert tokens_sent(HF_TOKEN="made-up", HF_HUB_DISABLE_IMPLICIT_TOKEN="1") == {None}
    assert tokens_sent(TRANSFORMERS_OFFLINE="1") == set()

    for name in ["http_proxy", "all_proxy", "ALL_PROXY"]:
        monkeypatch.delenv(name, raising=False)
    # The hub stands in for a proxy, and its storage for the address that must not be asked.
    tokens_sent(HTTP_PROXY=hub.endpoint, HF_ENDPOINT=hub.storage, no_proxy="none", NO_PROXY="none")
    assert {request.at_storage for request in hub.requests} == {False}


def test_a_name_may_have_a_host_and_a_revision(
    hub: Hub, character_model: Path, tmp_path: Path
) -> None:
    run("convert", character_model, tmp_path / "model.gguf")
    hub.files["model-F32.gguf"] = (tmp_path / "model.gguf").read_bytes()
    assert logits_of(f"hf.co/{NAME}:F32", env=hub.env()) == logits_of(tmp_path / "model.gguf")
    hub.revision, hub.commit = "refs/pr/3", "c" * 40
    for offline in ["", "1"]:
        for revision in [hub.revision, hub.commit]:
            result = logits_of(f"{NAME}@{revision}", env=hub.env(HF_HUB_OFFLINE=offline))
            assert result == logits_of(character_model)
    hf_hub_download(
        NAME, "config.json", revision="refs/pr/3", cache_dir=hub.home / "hub", local_files_only=True
    )
    assert "has no revision v9" in error_of(*LOAD, f"{NAME}@v9", env=hub.env())
    assert "no folder" in error_of(*LOAD, f"{NAME}@../up", env=hub.env())


def test_a_refusal_gives_the_hub_s_own_reason(hub: Hub) -> None:
    hub.reason = "Your request is awaiting a review."
    error = error_of(*LOAD, NAME, env=hub.env(HF_TOKEN="made-up"))
    assert hub.reason in error
    assert "HF_TOKEN" not in error


def described(*arguments: object, env: dict[str, str] | None = None) -> Any:
    """What `inspect` says, but for the free memory, which changes."""
    result = run_json("inspect", *arguments, "--device", "cpu", env=env)
    assert result["fit"].pop("free_bytes") > 0
    return result


@pytest.fixture(scope="module")
def parts(character_model: Path, tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    folder = tmp_path_factory.mktemp("parts")
    run("convert", character_model, folder / "whole.gguf", "--type", "f16")
    return split(folder / "whole.gguf", folder / "model", 8, "--no-tensor-first-split")


def under(folder: str, paths: list[Path]) -> dict[str, bytes]:
    return {f"{folder}/{path.name}": path.read_bytes() for path in paths}


def test_a_tag_names_the_parts_in_a_subfolder(hub: Hub, parts: list[Path], prose: Path) -> None:
    wanted = under("Q6_K", parts)
    hub.files = {**under("UD-Q6_K", parts), **wanted, **under("Q8_0", parts[:-1])}
    line = ["eval", "--data", prose, "--device", "cpu"]
    expected = run_json(*line, parts[0].with_name("whole.gguf"))
    assert run_json(*line, f"{NAME}:q6_k", env=hub.env()) == expected
    assert f"lacks the part Q8_0/{parts[-1].name}" in error_of(*LOAD, f"{NAME}:Q8_0", env=hub.env())
    assert set(hub.stored_bytes_sent) == set(wanted)
    assert {file: hub.cached(file) for file in wanted} == wanted
    assert not scan_cache_dir(hub.home / "hub").warnings

    offline = hub.env(HF_HUB_OFFLINE="1")
    hub.requests.clear()
    for name in [f"{NAME}:Q6_K", NAME]:
        assert run_json(*line, name, env=offline) == expected
    next(hub.home.glob(f"hub/*/snapshots/*/Q6_K/{parts[1].name}")).unlink()
    assert f"the cache lacks the part Q6_K/{parts[1].name}" in error_of(*LOAD, NAME, env=offline)
    assert f"Q6_K/{parts[0].name} (2 of 3 parts)" in run("models", env=offline).stdout
    assert not hub.requests


def test_a_failed_update_leaves_the_old_parts_to_load_offline(hub: Hub, parts: list[Path]) -> None:
    hub.files = under("F16", parts)
    run(*LOAD, NAME, env=hub.env())
    last = f"F16/{parts[-1].name}"
    old = hub.files[last]
    hub.commit, hub.byte_budget, hub.files[last] = "b" * 40, 100, old[:-1] + b"\1"
    assert f"cannot download {last}" in error_of(*LOAD, NAME, env=hub.env())
    run(*LOAD, NAME, env=hub.env(HF_HUB_OFFLINE="1"))
    assert hub.cached(last) == old


def test_without_a_tag_the_usual_gguf_is_chosen(hub: Hub, parts: list[Path]) -> None:
    whole = parts[0].with_name("whole.gguf").read_bytes()
    in_order = ["m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m.Q4_K_S.gguf", "m-imatrix-Q4_0.gguf"]
    in_order += ["Q5_K_M/m.gguf", "m-q8_0.gguf", "m-Q3_K_M.gguf", "m-BF16.gguf", "model.gguf"]
    no_models = ["mmproj-Q4_K_M.gguf", "imatrix.gguf", "m.imatrix.gguf"]
    hub.files |= dict.fromkeys(no_models + in_order[::-1], whole)
    assert "using" not in run("inspect", NAME, "--device", "cpu", env=hub.env()).stderr

    # Such repositories often have a config.json too.
    del hub.files["model.safetensors"]
    for file in in_order:
        assert f"using {file}." in run("inspect", NAME, "--device", "cpu", env=hub.env()).stderr
        del hub.files[file]
    assert "the hub has no model.safetensors" in error_of(*LOAD, NAME, env=hub.env())


@pytest.fixture(scope="module")
def wide_model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """In shards, with a scaled RoPE, of which a GGUF holds the divisors as a tensor."""
    folder = tmp_path_factory.mktemp("wide")
    random_model("llama3", intermediate_size=4096).save_pretrained(folder, max_shard_size="3MB")
    return folder


def test_inspect_reads_only_the_headers_of_safetensors(hub: Hub, wide_model: Path) -> None:
    for files in [hub.files, {path.name: path.read_bytes() for path in wide_model.iterdir()}]:
        hub.files, hub.commit = files, hashlib.sha1(files["config.json"]).hexdigest()
        hub.stored_bytes_sent.clear()
        result = run("inspect", NAME, "--device", "cpu", env=hub.env())
        assert (result.stderr.count("warning"), result.stdout.count("yes, with its whole")) == (
            0,
            1,
        )
        assert hub.stored_bytes_sent == {
            file: 8 + int.from_bytes(body[:8], "little")
            for file, body in files.items()
            if file.endswith(".safetensors")
        }
    assert len(hub.stored_bytes_sent) > 1
    assert described(NAME, env=hub.env()) == described(wide_model)
    assert not run_json("models", env=hub.env())["models"][0]["safetensors"]

    hub.honours_ranges = False
    assert "does not send ranges" in error_of("inspect", NAME, env=hub.env())
    run(*LOAD, NAME, env=hub.env())
    hub.stored_bytes_sent.clear()
    assert described(NAME, env=hub.env()) == described(wide_model)
    assert not hub.stored_bytes_sent


def test_inspect_reads_little_but_a_gguf_s_headers(
    hub: Hub, wide_model: Path, tmp_path: Path
) -> None:
    run("convert", wide_model, tmp_path / "plain.gguf")
    # A header that takes several requests, as a real vocabulary does.
    notes = {"general.tags": [f"tag {number}" for number in range(4000)]}
    whole = rewrite(tmp_path / "plain.gguf", tmp_path / "whole.gguf", notes)
    paths = split(whole, tmp_path / "model", 12)
    hub.files = under("F32", paths)
    assert described(f"{NAME}:F32", env=hub.env()) == described(whole)
    for path in paths:
        header_bytes = gguf.GGUFReader(path).data_offset
        most_bytes = header_bytes + max(header_bytes, 16 << 10) + 64
        assert header_bytes <= hub.stored_bytes_sent[f"F32/{path.name}"] <= most_bytes
        assert most_bytes < path.stat().st_size / 10
    assert not list(hub.home.rglob("*.gguf"))

    cut = f"F32/{paths[1].name}"
    hub.files[cut] = hub.files[cut][:-100]
    assert f"{NAME}/{cut} is truncated" in error_of("inspect", NAME, env=hub.env())
