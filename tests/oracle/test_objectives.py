"""DPO, distillation and GRPO against plain PyTorch in f64."""

import csv
import json
import signal
import string
import subprocess
import sys
import time
import xml.etree.ElementTree as ET

import pytest
import torch
from launching import NEEDS_MPI, launched
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file
from support import command, error_of, run, run_json
from test_fine_tuning import OPENING, TEMPLATE, turn
from test_records import write
from tokenizers import Tokenizer, decoders, models
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from families import random_model

LETTERS = string.ascii_lowercase + " \n"
END = len(LETTERS) + 1
# One step then takes exactly the gradient from each weight.
ONE_PLAIN_STEP = ["--steps", 1, "--optimizer", "sgd", "--beta1", 0, "--weight-decay", 0]
ONE_PLAIN_STEP += ["--clip", 0, "--lr", 1, "--warmup", 0, "--schedule", "constant"]
PAIRS = [
    {"prompt": "why" + " so" * n, "chosen": "tin" * (1 + n % 2), "rejected": "lead"[n % 3 :]}
    for n in range(5)
]
PROMPTS = [{"prompt": "say " + letter * n, "answer": "a"} for n in (1, 9) for letter in "bcd"]


def save_letters_model(folder, variant="qwen3", **changes):
    """Each of its replies spells its own ids."""
    letters = Tokenizer(models.BPE({letter: index for index, letter in enumerate(LETTERS)}, []))
    letters.decoder = decoders.Fuse()
    letters.add_special_tokens(["<|start|>", "<|end|>"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=letters, eos_token="<|end|>")
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    settings = {"vocab_size": END + 1, "eos_token_id": END, "max_position_embeddings": 128}
    random_model(variant, **settings | changes).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_letters_model(tmp_path_factory.mktemp("base"))


@pytest.fixture
def policy(base, tmp_path):
    """Has already moved away from its base, by the adapter in `start`."""
    torch.manual_seed(1)
    settings = LoraConfig(r=4, lora_alpha=1, target_modules="all-linear", init_lora_weights=False)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), settings)
    model.save_pretrained(tmp_path / "start")
    return model.double()


def training(base, tmp_path, records, *flags, device="cpu", out="out"):
    data = write(tmp_path / "data.jsonl", records)
    line = ["train", "--from", base, "--data", data, "--val-data", data, "--out", tmp_path / out]
    return [*line, "--device", device, "--dtype", "f32", *flags]


def reply_logits(model, base, prompt, reply):
    encode = AutoTokenizer.from_pretrained(base).encode
    asked, ids = encode(turn("user", prompt) + OPENING), encode(reply)
    return model(torch.tensor([asked + ids])).logits[0, len(asked) - 1 : -1], torch.tensor(ids)


def log_probabilities(model, base, prompt, reply, temperature=1.0):
    logits, ids = reply_logits(model, base, prompt, reply)
    return (logits / temperature).log_softmax(-1).gather(1, ids[:, None])[:, 0]


def check_step(report, loss, policy, out):
    assert report["train_loss"] == pytest.approx(loss.item(), rel=1e-4, abs=1e-6)
    loss.backward()
    gradients = {name: it.grad for name, it in policy.named_parameters() if it.requires_grad}
    after = load_file(out / "adapter_model.safetensors")
    before = get_peft_model_state_dict(policy)
    for name, gradient in get_peft_model_state_dict(policy, gradients).items():
        assert (before[name] - after[name] - gradient).norm() < 1e-3 * gradient.norm(), name


def test_dpo_has_pytorch_s_loss_and_gradients(base, policy, tmp_path, device):
    # The pairs fill three rows unevenly.
    flags = ["--objective", "dpo", "--adapter", tmp_path / "start", "--batch", 1, "--accumulate", 3]
    result = run(*training(base, tmp_path, PAIRS, *flags, *ONE_PLAIN_STEP, device=device), "--json")
    assert "An epoch is 3 rows" in result.stderr

    def lead(pair):
        sides = [pair[it] + "<|end|>" for it in ("chosen", "rejected")]
        chosen, rejected = (log_probabilities(policy, base, pair["prompt"], it) for it in sides)
        return chosen.sum() - rejected.sum()

    def margins():
        with policy.disable_adapter(), torch.no_grad():
            before = torch.stack([*map(lead, PAIRS)])
        return 0.1 * (torch.stack([*map(lead, PAIRS)]) - before)

    report, first = json.loads(result.stdout), margins()
    assert report["margin"] == pytest.approx(first.mean().item(), abs=1e-5)
    assert report["accuracy"] == pytest.approx((first > 0).double().mean().item())
    check_step(report, -torch.nn.functional.logsigmoid(first).mean(), policy, tmp_path / "out")

    torch.optim.SGD([it for it in policy.parameters() if it.requires_grad], 1).step()
    later = margins()
    expected = -torch.nn.functional.logsigmoid(later).mean().item()
    assert report["best_val_loss"] == pytest.approx(expected, rel=1e-3)
    assert report["best_val_accuracy"] == pytest.approx((later > 0).double().mean().item())


def test_distilling_has_pytorch_s_loss_and_gradients(base, policy, tmp_path, device):
    # It is of another family, and its vocabulary is padded.
    folder = save_letters_model(tmp_path / "teacher", "llama3", vocab_size=END + 3)
    records = [{"prompt": it["prompt"], "completion": it["chosen"]} for it in PAIRS]
    flags = ["--objective", "distill", "--teacher", folder, "--temperature", 2, "--context", 112]
    flags += ["--adapter", tmp_path / "start", "--batch", 1, "--accumulate", 2, *ONE_PLAIN_STEP]
    result = run(*training(base, tmp_path, records, *flags, device=device), "--json")
    assert "An epoch is 2 rows" in result.stderr

    teacher = AutoModelForCausalLM.from_pretrained(folder).double()

    def predictions(model):
        texts = [(it["prompt"], it["completion"] + "<|end|>") for it in records]
        logits = torch.cat([reply_logits(model, base, *it)[0] for it in texts])
        return (logits[:, : END + 1] / 2).log_softmax(-1)

    loss = 4 * torch.nn.functional.kl_div(
        predictions(policy), predictions(teacher).detach(), reduction="batchmean", log_target=True
    )
    check_step(json.loads(result.stdout), loss, policy, tmp_path / "out")


def test_a_new_model_is_distilled_into_a_draft(base, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("".join(LETTERS[(n * n + n // 7) % 27] for n in range(3000)))
    flags = ["--layers", 1, "--heads", 2, "--width", 32, "--context", 32, "--steps", 200]
    flags += ["--objective", "distill", "--teacher", base, "--warmup", 0, "--eval-every", 10]
    run("train", "--data", text, "--out", tmp_path / "draft", "--device", "cpu", *flags)
    losses = [float(it["val_loss"]) for it in metrics_of(tmp_path / "draft") if it["val_loss"]]
    assert losses[-1] < 0.7 * losses[0]
    asking = ["run", base, "-p", "tin", "-n", 12, "--temperature", 0, "--device", "cpu"]
    assert run_json(*asking, "--draft", tmp_path / "draft")["ids"] == run_json(*asking)["ids"]


def save_program(path, body):
    path.write_text(f"#!{sys.executable} -S\nimport json, sys\n{body}\n")
    path.chmod(0o755)
    return f"program:{path}"


def counting_program(folder):
    """Rewards vowels, and keeps what it was given."""
    return save_program(
        folder / "count the vowels; exit 1",
        f"for line in sys.stdin:\n open({str(folder / 'seen.jsonl')!r}, 'a').write(line)\n"
        " print(json.dumps({'reward': sum(map(json.loads(line)['reply'].count, 'aeiou'))}))",
    )


def metrics_of(folder):
    with (folder / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("beta", "temperature"), [(0, 1), (0.5, 1.5)])
def test_grpo_has_pytorch_s_loss_and_gradients(base, policy, tmp_path, device, beta, temperature):
    flags = ["--objective", "grpo", "--reward", counting_program(tmp_path), "--beta", beta]
    flags += ["--prompts", 3, "--replies", 4, "--max-tokens", 16, "--temperature", temperature]
    flags += ["--adapter", tmp_path / "start", "--batch", 6, *ONE_PLAIN_STEP]
    report = run_json(*training(base, tmp_path, PROMPTS, *flags, device=device))

    seen = [*map(json.loads, (tmp_path / "seen.jsonl").read_text().splitlines())]
    attempts, greedy = seen[:12], seen[12:]
    assert {it["is_cut"] for it in attempts} == {False, True}
    assert [it["record"] for it in greedy] == PROMPTS
    rewards = torch.tensor([sum(map(it["reply"].count, "aeiou")) for it in seen]).double()
    groups = rewards[:12].view(3, 4)
    advantages = (groups - groups.mean(1, True)) / (groups.std(1, keepdim=True) + 1e-4)
    terms = []
    for it, advantage in zip(attempts, advantages.flatten(), strict=True):
        texts = it["record"]["prompt"], it["reply"] + ("" if it["is_cut"] else "<|end|>")
        own = log_probabilities(policy, base, *texts, temperature)
        with policy.disable_adapter(), torch.no_grad():
            before = log_probabilities(policy, base, *texts, temperature)
        divergence = (before - own).exp() - (before - own) - 1
        terms.append((own - own.detach()).exp() * (beta * divergence - advantage))
    check_step(report, torch.cat(terms).mean(), policy, tmp_path / "out")
    assert report["reward"] == pytest.approx(groups.mean().item())
    assert report["reply_tokens"] == pytest.approx(len(torch.cat(terms)) / 12)
    assert report["best_val_accuracy"] == pytest.approx(rewards[12:].mean().item())
    assert report["log_probability_gap"] < 2e-3


@pytest.mark.parametrize("variant", ["qwen3", "qwen3_5"])
def test_grpo_samples_from_the_weights_as_they_change(tmp_path, variant):
    base = save_letters_model(tmp_path / "base", variant)
    flags = ["--objective", "grpo", "--reward", "pattern:^(.)", "--max-tokens", 2, "--lr", 3e-3]
    # Every prompt comes again in every step, and the longer ones fill a page of the cache.
    records = [{**it, "prompt": it["prompt"] * 2} for it in PROMPTS[2:4]]
    flags += ["--prompts", 2, "--replies", 16, "--batch", 16, "--steps", 20]
    assert run_json(*training(base, tmp_path, records, *flags))["best_val_accuracy"] == 1
    rows = metrics_of(tmp_path / "out")
    assert float(rows[-1]["reward"]) > max(0.5, float(rows[0]["reward"]))
    assert max(float(it["log_probability_gap"]) for it in rows) < 1e-4
    titles = {it.text for it in ET.parse(tmp_path / "out/loss.svg").iter()}
    assert {"reward", "reply_tokens", "log_probability_gap", "loss"} <= titles


@pytest.mark.parametrize("objective", ["dpo", "distill", "grpo"])
def test_a_killed_run_resumes_exactly(base, tmp_path, objective):
    records, flags = {
        "dpo": (PAIRS, []),
        "distill": ([{"text": it["prompt"]} for it in PAIRS], ["--teacher", base]),
        "grpo": (PROMPTS, ["--reward", "pattern:[aeiou]", "--max-tokens", 3, "--prompts", 1]),
    }[objective]
    flags += ["--objective", objective, "--batch", 2, "--lr", 1e-3, "--schedule", "constant"]
    flags += ["--save-every", 2, "--eval-every", 8]
    other = save_letters_model(tmp_path / "other", "llama3")
    line = training(other, tmp_path, records, *flags)
    with subprocess.Popen(command(*line, "--steps", 10**6), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "out/config.json").exists():
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    changed = ["--temperature", 2] if objective == "distill" else ["--beta", 0.3]
    assert changed[0] in error_of(*line, "--resume", *changed)
    # That has also completed any save that the kill cut off.
    steps = ["--steps", int(metrics_of(tmp_path / "out")[-1]["step"]) + 7]
    run(*training(other, tmp_path, records, *flags, *steps, out="whole"))
    run(*line, *steps, "--resume")

    whole, resumed = (load_file(tmp_path / it / "checkpoint.ingot") for it in ("whole", "out"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    timeless = [
        [it | {"tokens_per_second": 0} for it in metrics_of(tmp_path / name)]
        for name in ("whole", "out")
    ]
    assert timeless[0] == timeless[1]


@NEEDS_MPI
@pytest.mark.parametrize(
    ("records", "flags", "size"),
    [
        (PAIRS, ["--objective", "dpo"], "--accumulate"),
        (PROMPTS, ["--objective", "grpo", "--reward", "pattern:a", "--max-tokens", 8], "--prompts"),
    ],
    ids=["dpo", "grpo"],
)
def test_two_processes_learn_as_one_does(base, tmp_path, records, flags, size):
    flags = [*flags, "--batch", 1, *ONE_PLAIN_STEP, "--steps", 2, "--lr", 0.01, "--json"]
    alone = json.loads(run(*training(base, tmp_path, records, *flags, size, 2, out="one")).stdout)
    with launched("-n", 2, *command(*training(base, tmp_path, records, *flags, size, 1))) as job:
        together = json.loads(job.communicate(timeout=120)[0])
    for key in alone.keys() & {"train_loss", "best_val_loss", "margin", "reward", "reply_tokens"}:
        assert together[key] == pytest.approx(alone[key], rel=1e-4, abs=1e-6)
    one, two = (load_file(tmp_path / it / "model.safetensors") for it in ("one", "out"))
    torch.testing.assert_close(one, two)


def test_mistakes_are_named(base, tmp_path):
    def error(records, *flags, status=1):
        return error_of(*training(base, tmp_path, records, "--steps", 1, *flags), status=status)

    grpo = ["--objective", "grpo", "--max-tokens", 2, "--prompts", 1, "--replies", 2, "--reward"]
    assert "--objective dpo" in error(PAIRS)
    assert "--columns chosen=" in error(PROMPTS, "--objective", "dpo")
    assert "needs --teacher" in error(PROMPTS, "--objective", "distill", status=2)
    assert "--beta needs --objective" in error(PROMPTS, "--beta", 1, status=2)
    assert "--columns answer=" in error([*PROMPTS * 9, {"prompt": "a"}], *grpo, "exact")
    assert "smaller --max-tokens" in error(PROMPTS, *grpo, "exact", "--max-tokens", 200)
    for body, message in {
        "sys.exit(3)": "status 3",
        "print(1)": "1 scores for 2 replies",
        "print('1\\nNaN')": "line 2 of what",
    }.items():
        assert message in error(PROMPTS, *grpo, save_program(tmp_path / "program", body))
    assert not (tmp_path / "out/checkpoint.ingot").exists()
