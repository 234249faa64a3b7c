"""Ten times the input takes at most twelve times the processor's time and the memory."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from serving import CHAT_ROUTES, chat_body, save_chat_model, serve
from support import command

pytestmark = pytest.mark.measures_memory

# A child starts with its parent's peak of memory, so this small program stands between.
MEASURE = """
import os, resource, sys
assert not os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_chat_model(folder)
    return folder


def cost_of(*arguments):
    """Seconds and KiB: the least of a few runs, as other tests share the processor."""

    def once():
        output = subprocess.check_output(
            ["python", "-S", "-c", MEASURE, *command(*arguments, "--threads", 1)],
            stderr=subprocess.DEVNULL,
        )
        return [*map(float, output.split()[-2:])]

    return [*map(min, zip(once(), once(), once(), strict=True))]


def check_growth(name, small, large):
    print(f"{name}: {small} at one size, and {large} at ten times that")
    assert large[0] <= 12 * small[0]
    assert large[1] <= 12 * small[1]


def test_a_long_conversation(model, tmp_path):
    def cost(count):
        call = {"function": {"name": "look", "arguments": {}}}
        messages = []
        for index in range(count):
            messages += [
                {"role": "user", "content": f"What is {index} and one more? "},
                {"role": "assistant", "content": "", "tool_calls": [call]},
                {"role": "tool", "content": f"{index + 1}"},
                {"role": "assistant", "content": f"It is {index + 1}, as anyone knows."},
            ]
        data = tmp_path / f"{count}.jsonl"
        data.write_text((json.dumps({"messages": messages}) + "\n") * 2)
        flags = ["--steps", 1, "--context", 64, "--batch", 1, "--device", "cpu", "--overwrite"]
        return cost_of("train", "--from", model, "--data", data, "--out", tmp_path / "out", *flags)

    check_growth("40 exchanges", cost(40), cost(400))


def test_many_small_files(tmp_path):
    def cost(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        for index in range(count):
            (folder / f"{index}.txt").write_bytes(b"Line %d\r\n" % index * 20)
        return cost_of("prepare", "--data", folder, "--out", tmp_path / "out", "--overwrite")

    check_growth("500 files", cost(500), cost(5000))


@pytest.mark.parametrize("route", ["completions", "embeddings", *CHAT_ROUTES])
def test_twelve_large_requests(route, model):
    def cost(size):
        text = "word " * (size // 5)
        body = {"completions": {"prompt": text}, "embeddings": {"input": text}}.get(
            route, chat_body(route, text)
        )
        with serve(model) as served, ThreadPoolExecutor(12) as pool:
            for status, reply in pool.map(
                served.send, [f"/v1/{route}"] * 12, [json.dumps(body).encode()] * 12
            ):
                assert status == 400
                assert "tokens and the context is" in reply["error"]["message"]
            process = Path(f"/proc/{served.process.pid}")
            ticks = sum(map(int, (process / "stat").read_text().split()[13:15]))
            peak = int((process / "status").read_text().split("VmHWM:")[1].split()[0])
        return [(ticks + 1) / os.sysconf("SC_CLK_TCK"), peak]

    # The work is linear, which leaves little room for noise, so a second and third try count too.
    small, large = cost(800_000), cost(8_000_000)
    for _ in range(2):
        if large[0] > 12 * small[0]:
            small, large = cost(800_000), cost(8_000_000)
    check_growth(route, small, large)
    # Twelve bodies, and what the allocator keeps of reading each.
    assert large[1] < 400 << 10
