"""The code in the README and the manual. tests/oracle/test_walk_through.py follows two pages."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

from serving import save_chat_model, serve
from support import BIN_DIR, DEPS, PAGES, ROOT, command, output_of, passages

# What the C++ passages take from the text around them.
GIVEN = """
#include <ingot/ingot.h>
#include <ingot/rows.h>

#include <array>
#include <iostream>

struct Pair { ingot::Tensor inputs, targets; };
extern std::vector<Pair> batches;
extern ingot::Device device;
extern ingot::Engine engine;
extern ingot::Model model;
extern ingot::ModelSource source;
extern ingot::Tokenizer tokenizer;
extern decltype(ingot::ChatRequest::messages) messages;
extern decltype(ingot::ChatOptions::tools) tools;
extern std::vector<std::string> prompts;
extern std::string schema, text;
extern int32_t id;
extern int64_t rows, width;
extern void *pointer, *stream;
"""


def shell_lines():
    lines = "".join(passages("sh")).replace("\\\n", "").splitlines()
    return [shlex.split(part, comments=True) for line in lines for part in line.split("&&")]


def test_every_language_has_a_test():
    # CMake's are in test_install.py, and JavaScript's in tests/browser/test_module.py.
    marks = {it for page in PAGES for it in re.findall(r"^```(\w+)", page.read_text(), re.M)}
    assert marks == {"cmake", "cpp", "js", "json", "python", "sh"}


def test_the_cpp_compiles():
    functions = [f"void passage_{i}() {{\n{it}}}" for i, it in enumerate(passages("cpp"))]
    compiler = next(DEPS.glob("bin/*-conda-linux-gnu-g++"))
    line = [compiler, "-std=c++20", "-fsyntax-only", "-I", ROOT / "include", "-x", "c++", "-"]
    output_of(*line, input="\n".join([GIVEN, *functions]))


def test_the_program_takes_each_command_line(tmp_path):
    """The files are absent, which is status 1. A wrong flag or value is status 2."""
    env = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    lines = [it[it.index("ingot") + 1 :] for it in shell_lines() if "ingot" in it]
    assert len(lines) > 40
    for words in lines:
        words = words[: words.index(">")] if ">" in words else words
        result = subprocess.run(command(*words), cwd=tmp_path, env=env, capture_output=True)
        is_alone = b"needs several processes" in result.stderr
        assert result.returncode == (2 if is_alone else 1), (words, result.stderr)


def test_the_checkout_has_what_the_commands_name():
    for word in (word for line in shell_lines() for word in line):
        if word.startswith(("scripts/", "examples/", "tests/")):
            assert (ROOT / word).exists()
        elif word.startswith("build/bin/"):
            assert (BIN_DIR / word.removeprefix("build/bin/")).exists()


def test_the_examples_in_json_are_conversations():
    for passage in passages("json"):
        assert json.loads(passage)["messages"][-1]["role"] == "assistant"


def test_the_python_of_the_package_runs(tmp_path, monkeypatch):
    shutil.copy(ROOT / "LICENSE", tmp_path)
    monkeypatch.chdir(tmp_path)
    for passage in passages("python", "python"):
        exec(passage, {})
    assert (tmp_path / "out/licence/config.json").exists()


def test_the_reward_program_scores_a_reply():
    (program,) = passages("python", "objectives")
    assert output_of(sys.executable, "-c", program, input='{"reply": "four"}\n') == "-4\n"


def test_the_clients_get_a_reply(tmp_path):
    save_chat_model(tmp_path)
    (passage,) = passages("python", "server")
    names = {}
    with serve(tmp_path) as served:
        exec(
            "import anthropic, openai\n" + passage.replace("http://127.0.0.1:8080", served.url),
            names,
        )
    assert names["reply"].role == "assistant"
