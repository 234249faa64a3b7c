"""The server's connections, keys, statuses and fields."""

import asyncio
import json
import shutil
import signal
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import anthropic
import openai
import pytest
import torch
from safetensors.torch import load_file, save_file
from serving import CHAT_ROUTES, save_chat_model, serve
from support import error_of, run, run_json

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_chat_model(folder, 4096)
    return folder


def connect(served):
    return socket.create_connection(("127.0.0.1", int(served.url.rpartition(":")[2])), 10)


def post(connection, path, body, size=None):
    data = json.dumps(body).encode()
    connection.sendall(
        b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        % (path.encode(), size or len(data))
        + data
    )


async def open_stream(route, client):
    """Returns it once the model has written something, and not all."""
    request = {"model": "", "stream": True, "extra_body": {"ignore_eos": True}}
    if route == "responses":
        stream = await client.responses.create(input=HELLO, **request)
    else:
        create = (client.messages if route == "messages" else client.chat.completions).create
        stream = await create(messages=HELLO, max_tokens=4000, **request)
    event = await anext(stream)
    while "delta" not in getattr(event, "type", "delta"):
        event = await anext(stream)
    assert route != "chat/completions" or event.choices[0].finish_reason is None
    return stream


@pytest.mark.parametrize("route", CHAT_ROUTES)
def test_256_clients_at_once_all_start_before_any_connection_closes(route, model):
    async def burst(served):
        package, kind, url = (
            (anthropic, anthropic.AsyncAnthropic, served.url)
            if route == "messages"
            else (openai, openai.AsyncOpenAI, f"{served.url}/v1")
        )
        http = package.DefaultAsyncHttpxClient(trust_env=False)
        client = kind(base_url=url, api_key="none", max_retries=0, timeout=60, http_client=http)
        started = asyncio.Barrier(256)
        # The server finds all of them waiting in the same instant.
        served.process.send_signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(2, served.process.send_signal, signal.SIGCONT)

        async def one():
            async with await open_stream(route, client):
                if await started.wait() == 0:
                    assert served.send("/health")[1]["running"] == 256
                await started.wait()

        await asyncio.wait_for(asyncio.gather(*(one() for _ in range(256))), 60)

    with serve(model, "--sequences", 256, "--cache-tokens", 1 << 20, "--threads", 1) as served:
        asyncio.run(burst(served))
        served.wait_for(running=0)


def test_health_answers_beside_a_burst_of_idle_connections(model):
    with serve(model, "--sequences", 1, "--queue", 0) as served, ExitStack() as stack:
        served.process.send_signal(signal.SIGSTOP)
        connections = [stack.enter_context(connect(served)) for _ in range(200)]
        for connection in connections:
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        served.process.send_signal(signal.SIGCONT)
        began = time.monotonic()
        assert all(it.recv(12) == b"HTTP/1.1 200" for it in connections)
        # A connection that waited for another would take that one's five idle seconds.
        assert time.monotonic() - began < 4


def test_keys_are_read_as_clients_send_them(model):
    with serve(model, "--api-key", "k%41y") as served:
        for value, status in [
            ("Bearer k%41y", 200),
            ("bearer k%41y", 200),
            ("Bearer k", 401),
            ("Basic k%41y", 401),
        ]:
            assert served.send("/v1/models", Authorization=value)[0] == status
    assert "key is empty" in error_of("serve", model / "absent", "--api-key", "", status=2)
    assert "key is empty" in error_of(
        "serve", model / "absent", status=2, env={"INGOT_API_KEY": ""}
    )


def test_a_slow_upload_does_not_hold_up_the_end(model):
    with serve(model) as served, connect(served) as connection:
        post(connection, "/v1/completions", {}, size=1000)
        served.send("/health")
        # Its thread has then begun to read.
        time.sleep(0.3)
        served.process.terminate()
        assert served.process.wait(3) == 0
        assert connection.recv(12) in (b"HTTP/1.1 503", b"")


@pytest.mark.measures_time
def test_abandoned_embeddings_stop(model):
    def busy_ticks(served):
        return sum(map(int, Path(f"/proc/{served.process.pid}/stat").read_text().split()[13:15]))

    with serve(model, "--threads", 1) as served:
        with connect(served) as connection:
            post(connection, "/v1/embeddings", {"input": [[5] * 4000] * 250})
            while busy_ticks(served) < 40:
                time.sleep(0.01)
        # This waits its turn behind the input that is under way.
        served.client().embeddings.create(model="", input="a")
        before = busy_ticks(served)
        time.sleep(0.5)
        assert busy_ticks(served) - before < 8


def test_a_status_says_whether_a_retry_can_help(model, tmp_path):
    with serve(model, "--sequences", 1, "--queue", 1) as served:
        client = served.client()
        with pytest.raises(openai.BadRequestError, match="at most 2"):
            client.completions.create(model="", prompt="a", n=3)
        with connect(served) as connection:
            post(
                connection,
                "/v1/completions",
                {"prompt": "a", "n": 2, "max_tokens": 4000, "ignore_eos": True},
            )
            served.wait_for(1, 1)
            with pytest.raises(openai.RateLimitError) as busy:
                client.completions.create(model="", prompt="a", n=2)
            assert busy.value.response.headers["Retry-After"] == "1"
            served.process.terminate()
            assert connection.recv(12) == b"HTTP/1.1 503"
            served.process.wait()

    folder = shutil.copytree(model, tmp_path / "poisoned")
    weights = load_file(folder / "model.safetensors")
    weights["model.norm.weight"][0] = torch.nan
    save_file(weights, folder / "model.safetensors")
    with serve(folder) as served:
        client = served.client()
        for create, given in [
            (client.embeddings.create, "input"),
            (client.completions.create, "prompt"),
        ]:
            with pytest.raises(openai.InternalServerError, match="not finite") as failure:
                create(model="", **{given: "a"})
            assert failure.value.response.headers["X-Should-Retry"] == "false"


def test_a_field_is_obeyed_refused_harmless_or_named(model, capfd):
    with serve(model) as served:

        def send(**fields):
            body = {"messages": HELLO, "max_tokens": 1, **fields}
            return served.send("/v1/chat/completions", json.dumps(body).encode())

        changing = {
            "guided_regex": "a",
            "min_tokens": 3,
            "stop_token_ids": [4],
            "structured_outputs": {"regex": "a"},
            "repeat_penalty": 1.2,
            "modalities": ["audio"],
            "echo": True,
        }
        for name, value in changing.items():
            status, reply = send(**{name: value})
            assert status == 400
            assert name in reply["error"]["message"]
        usual = {
            "user": "u",
            "metadata": {"a": 1},
            "store": False,
            "service_tier": "auto",
            "logit_bias": {},
        }
        usual |= {
            "stream_options": None,
            "guided_json": None,
            "min_tokens": 0,
            "typical_p": 1.0,
            "tools": [],
            "n": 1,
        }
        usual |= {
            "cache_prompt": True,
            "modalities": ["text"],
            "response_format": {"type": "text"},
            "top_logprobs": 0,
        }
        assert send(**usual)[0] == 200
        assert "warning" not in capfd.readouterr().err
        assert send(novel=1)[0] == send(novel=2)[0] == 200
        assert capfd.readouterr().err.count('"novel", which is not known') == 1
        without_thought = send(chat_template_kwargs={"enable_thinking": False})[1]["usage"][
            "prompt_tokens"
        ]
        assert (
            send(reasoning_effort="none")[1]["usage"]["prompt_tokens"]
            == without_thought
            > send()[1]["usage"]["prompt_tokens"]
        )


def test_a_declared_pooling_is_the_one_used(model, tmp_path):
    def embedding(source, *flags):
        return run_json(
            "embed", source, "-p", "The terms", "--normalize", "--device", "cpu", *flags
        )["embedding"]

    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "1_Pooling").mkdir()
    settings = folder / "1_Pooling/config.json"
    settings.write_text(
        json.dumps({"pooling_mode_mean_tokens": False, "pooling_mode_lasttoken": True})
    )
    expected = pytest.approx(embedding(model, "--pooling", "last"), abs=1e-6)
    assert embedding(model) != expected
    run("convert", folder, tmp_path / "model.gguf")
    for source in [folder, tmp_path / "model.gguf"]:
        assert embedding(source) == expected
        with serve(source) as served:
            assert (
                served.client().embeddings.create(model="", input="The terms").data[0].embedding
                == expected
            )

    # Another model there would be pooled as this one is.
    assert "1_Pooling" in error_of("convert", model, folder)

    settings.write_text(json.dumps({"pooling_mode_max_tokens": True}))
    with serve(folder) as served:
        served.client().completions.create(model="", prompt="a")
        with pytest.raises(openai.BadRequestError, match="pooling_mode_max_tokens"):
            served.client().embeddings.create(model="", input="a")


def test_the_benchmark_of_serving_times_every_token(model):
    sizes = ["-p", 40, "-n", 6, "--sequences", 3, "--requests", 7]
    report = run_json("bench", "serve", model / "config.json", *sizes, "--device", "cpu")
    first, between = report["first_token_ms"], report["between_tokens_ms"]
    assert (first["count"], between["count"]) == (7, 7 * 5)
    assert report["prompt_tokens_per_second"] == pytest.approx(report["tokens_per_second"] * 40 / 6)
    whole_ms = 1000 * 7 * 6 / report["tokens_per_second"]
    for waits in [first, between]:
        assert 0 < waits["median"] <= waits["p99"] < whole_ms
