"""The commands of docs/fine-tuning.md and docs/objectives.md, as they are written there."""

import re
import shlex
from pathlib import Path

import pytest
from gguf_support import llama
from serving import serve
from support import ROOT, run, run_json
from transformers import AutoTokenizer

pytestmark = pytest.mark.hub

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The examples do not have it.
QUESTION = "What is the capital of Italy?"
ANSWER = "By my anvil! Rome, friend."


def documented(command: str, folder: Path, name: str = "fine-tuning") -> list[str]:
    page = (ROOT / f"docs/{name}.md").read_text().replace("\\\n", "")
    line = re.findall(rf"^ingot ({command} .*)", page, re.MULTILINE)[0]
    places = {"out/": f"{folder}/", "examples/": f"{ROOT}/examples/"}
    return [
        re.sub("^(out|examples)/", lambda it: places[it[0]], word) for word in shlex.split(line)
    ]


@pytest.fixture(scope="module")
def out(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Holds the adapter in `blacksmith/`, and the merged model in `blacksmith.gguf`."""
    folder = tmp_path_factory.mktemp("out")
    run(*documented("train", folder), "--device", "cpu")
    run(*documented("convert", folder))
    return folder


def prompt(out: Path) -> str:
    tokenizer = AutoTokenizer.from_pretrained(out / "blacksmith")
    messages = [{"role": "user", "content": QUESTION}]
    return str(tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


def test_the_adapter_teaches_the_answer(out: Path) -> None:
    asking = ["run", BASE, "-p", prompt(out), "-n", 12, "--temperature", 0, "--device", "cpu"]
    assert "anvil" not in run_json(*asking)["text"]
    assert run_json(*asking, "--adapter", out / "blacksmith")["text"] == ANSWER


def test_llama_cpp_gives_the_answer_through_the_file_s_own_template(out: Path) -> None:
    flags = ["--jinja", "--single-turn", "--temp", 0, "-n", 20, "-c", 128, "-dev", "none"]
    output = llama("completion", "-m", out / "blacksmith.gguf", "-p", QUESTION, *flags)
    assert f"{ANSWER} [end of text]" in output


def test_our_server_gives_the_answer(out: Path) -> None:
    _, file, *flags = documented("serve", out)
    with serve(Path(file), *flags) as served:
        reply = served.client().chat.completions.create(
            model=served.name, messages=[{"role": "user", "content": QUESTION}], temperature=0
        )
    assert reply.choices[0].message.content == ANSWER


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("objective", ["dpo", "grpo"])
def test_preferences_and_rewards_teach_counting(tmp_path: Path, objective: str, seed: int) -> None:
    line = [
        *documented(f"train .* --objective {objective}", tmp_path, "objectives"),
        "--seed",
        seed,
    ]
    before = run_json(*line, "--steps", 1, "--lr", 0)["best_val_accuracy"]
    after = run_json(*line, "--overwrite")["best_val_accuracy"]
    assert before < 0.3 < 0.8 < after
