"""lm-evaluation-harness through the server, against the same harness on transformers."""

import json
import os
import subprocess
import sys

import pytest
from serving import save_chat_model, serve

pytestmark = pytest.mark.harness

QUESTIONS = [
    ("Bronze is mostly", ["copper", "tin and lead", "iron", "glass"], 0),
    ("A smith heats iron in a", ["pond", "forge", "drawer"], 1),
    ("Molten metal is poured into a", ["sieve", "naïve hat", "mould"], 2),
    ("The Work may be copied by", ["any", "the Licensor", "You", "語"], 2),
    ("Gold does not", ["melt", "rust"], 1),
    ("Steel is iron with a little", ["carbon", "salt", "wool"], 0),
]


def evaluate(folder, kind, arguments):
    """Each choice's log-likelihood and whether it is the greedy one, and the task's scores."""
    flags = ["--tasks", "metals", "--include_path", folder, "--log_samples", "--device", "cpu"]
    line = [sys.executable, "-m", "lm_eval", "--model", kind, "--model_args", arguments, *flags]
    offline = {"HF_DATASETS_CACHE": str(folder), "HF_HUB_OFFLINE": "1", "NO_PROXY": "127.0.0.1"}
    output = ["--batch_size", "4", "--output_path", folder / kind]
    subprocess.run([*line, *output], check=True, env={**os.environ, **offline})
    samples = next((folder / kind).rglob("samples_*.jsonl")).read_text().splitlines()
    answers = [it for sample in samples for it in json.loads(sample)["filtered_resps"]]
    scores = json.loads(next((folder / kind).rglob("results_*.json")).read_text())["results"]
    return [float(it[0]) for it in answers], [str(it[1]) for it in answers], scores["metals"]


def test_local_completions_gives_transformers_scores(tmp_path):
    model = tmp_path / "model"
    save_chat_model(model)
    rows = [dict(zip(("question", "choices", "answer"), it, strict=True)) for it in QUESTIONS]
    (tmp_path / "metals.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = {
        "task": "metals",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "metals.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    }
    (tmp_path / "metals.yaml").write_text(json.dumps(task))
    expected = evaluate(tmp_path, "hf", f"pretrained={model},dtype=float32")
    with serve(model) as served:
        url = f"{served.url}/v1/completions"
        found = evaluate(tmp_path, "local-completions", f"model={model},base_url={url}")
    print(
        "largest difference:", max(abs(a - b) for a, b in zip(found[0], expected[0], strict=True))
    )
    assert len(found[0]) == sum(len(choices) for _, choices, _ in QUESTIONS)
    assert found[0] == pytest.approx(expected[0], abs=1e-3)
    assert found[1:] == expected[1:]
