"""Data sets in the shapes, containers and places that people have them in."""

import csv
import gzip
import io
import json
import os
import re

import pyarrow
import pyarrow.parquet
import pytest
from safetensors.torch import load_file
from support import error_of, run, run_json
from test_fine_tuning import OPENING, TEMPLATE, said, save_chat_model, training, turn
from test_hub import NAME, hub  # noqa: F401
from test_records import loss_of, scores, summary, write
from transformers import AutoTokenizer

TALKS = [('Add, "so":', f"{n} + 1\né?", str(n + 1)) for n in range(5)]
SHAPES = {
    "messages": lambda task, sum_, reply: {
        "messages": [said("user", f"{task}\n\n{sum_}"), said("assistant", reply)]
    },
    "share_gpt": lambda task, sum_, reply: {
        "conversations": [
            {"from": "human", "value": f"{task}\n\n{sum_}"},
            {"from": "gpt", "value": reply},
        ]
    },
    "alpaca": lambda task, sum_, reply: {"instruction": task, "input": sum_, "output": reply},
    "pair": lambda task, sum_, reply: {"prompt": f"{task}\n\n{sum_}", "completion": int(reply)},
    "lists": lambda task, sum_, reply: {
        "prompt": [said("user", f"{task}\n\n{sum_}")],
        "completion": [said("assistant", reply)],
    },
    "renamed": lambda task, sum_, reply: {"Task": task, "text": sum_, "Reply": reply},
}
RENAMING = ["--columns", "instruction=Task,input=text,output=Reply"]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("base"))


def as_table(records, separator, encoding):
    text = io.StringIO()
    table = csv.DictWriter(text, records[0], delimiter=separator)
    table.writeheader()
    for record in records:
        table.writerow({k: json.dumps(v) if isinstance(v, list) else v for k, v in record.items()})
    return text.getvalue().encode(encoding)


def as_parquet(records, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file, **options)
    return file.getvalue()


def containers_of(records):
    files = {
        "a.jsonl": "\n".join(map(json.dumps, records)).encode(),
        "a.json": json.dumps(records, indent=1, ensure_ascii=False).encode(),
        "a.csv": as_table(records, ",", "utf-8"),
        "excel.csv": as_table(records, ";", "utf-8-sig"),
        "excel.tsv": as_table(records, "\t", "utf-16"),
        "a.parquet": as_parquet(records),
        "groups.PARQUET": as_parquet(records, compression="zstd", row_group_size=2),
    }
    # `cat` joins two files of gzip's into one.
    return files | {
        f"{k}.gz": gzip.compress(v[:9]) + gzip.compress(v[9:]) for k, v in files.items()
    }


def test_every_shape_in_every_container_gives_transformers_loss(base, tmp_path):
    encode = AutoTokenizer.from_pretrained(base).encode
    texts = [
        (turn("user", f"{task}\n\n{sum_}") + OPENING, reply + "<|end|>")
        for task, sum_, reply in TALKS
    ]
    expected = loss_of(base, [tuple(map(encode, it)) for it in texts])
    for shape, make in SHAPES.items():
        for name, contents in containers_of([make(*it) for it in TALKS]).items():
            (tmp_path / name).write_bytes(contents)
            flags = RENAMING if shape == "renamed" else []
            assert summary(scores(base, tmp_path / name, *flags)) == expected, (shape, name)


def previewed(base, data, *flags, env=None):
    report = run_json("train", "--from", base, "--data", data, "--preview", *flags, env=env)
    return sorted(it["text"] for it in report["examples"])


def test_every_shape_of_preferences_gives_the_same_pair(base, tmp_path):
    asked, yes, no = said("user", "Tin?"), said("assistant", "Yes."), said("assistant", "No.")
    theirs = [
        {"from": it, "value": text}
        for it, text in [("human", "Tin?"), ("gpt", "Yes."), ("gpt", "No.")]
    ]
    start = turn("user", "Tin?") + OPENING
    for record in [
        {"prompt": "Tin?", "chosen": "Yes.", "rejected": "No."},
        {"prompt": [asked], "chosen": [yes], "rejected": [no]},
        {"chosen": [asked, yes], "rejected": [asked, no]},
        {"prompt": "Tin?", "chosen": [asked, yes], "rejected": [asked, no]},
        {"conversations": theirs[:1], "chosen": theirs[1], "rejected": theirs[2]},
    ]:
        for name, contents in [("a.parquet", as_parquet([record] * 2))] + [
            ("a.csv", as_table([record] * 2, ",", "utf-8"))
        ] * ("conversations" not in record):
            (tmp_path / name).write_bytes(contents)
            shown = previewed(base, tmp_path / name, "--objective", "dpo")
            assert shown == [f"{start}⟦No.<|end|>⟧", f"{start}⟦Yes.<|end|>⟧"], (record, name)
    whole = write(
        tmp_path / "b.jsonl", [{"chosen": "Q: Tin? A: é", "rejected": "Q: Tin? A: è"}] * 2
    )
    assert previewed(base, whole, "--objective", "dpo")[0] == "Q: Tin? A:⟦ è<|end|>⟧"


def test_what_is_ambiguous_or_damaged_is_named_with_its_flag(base, tmp_path):
    renamed = write(tmp_path / "a.jsonl", [{"query": "Tin?", "reply": "Yes."}] * 2)
    error = error_of("train", "--from", base, "--data", renamed, "--preview")
    assert 'This one has "query", "reply"' in error
    assert "--columns prompt=NAME" in error
    both = write(
        tmp_path / "b.jsonl", [{"instruction": "Tin?", "output": "Yes.", "text": "Tin? Yes."}] * 2
    )
    assert "--columns text=" in run("train", "--from", base, "--data", both, "--preview").stderr
    assert previewed(base, both, "--columns", "text=")[0].endswith("⟦Yes.<|end|>⟧")

    whole = containers_of([{"text": f"{n} bars of tin"} for n in range(99)])
    for name, (contents, message) in {
        "cut.jsonl.gz": (whole["a.jsonl.gz"][:-20], "cannot unpack"),
        "cut.parquet": (whole["a.parquet"][:-20], "cannot read"),
        "twice.csv": (b"prompt,completion,prompt\na,b,c\n", "two columns"),
        "picture.parquet": (as_parquet([{"text": "a", "image": {"bytes": b"\xff"}}]), '"image"'),
    }.items():
        (tmp_path / name).write_bytes(contents)
        error = error_of("eval", base, "--data", tmp_path / name)
        assert name in error
        assert message in error


def texts(*words):
    return as_parquet([{"text": word} for word in words])


DATA_SET = {
    "README.md": b"A card.",
    "dataset_infos.json": b"{}",
    "data/train-00000-of-00002.parquet": texts("xa"),
    "data/train-00001-of-00002-0123456789abcdef.parquet": texts("xb"),
    "data/validation-00000-of-00001.parquet": texts("xv"),
    "data/test-00000-of-00001.parquet": texts("xtest"),
}
LEARNT = ["x⟦a<|end|>⟧", "x⟦b<|end|>⟧"]


def test_a_folder_is_divided_by_its_files_names(base, tmp_path):
    folder = tmp_path / "set"
    (folder / "data").mkdir(parents=True)
    for name, contents in DATA_SET.items():
        (folder / name).write_bytes(contents)
    assert previewed(base, folder) == LEARNT
    report = run_json(*training(base, tmp_path / "out", folder), "--steps", 1, "--lr", 0)
    held_out = scores(base, folder / "data/validation-00000-of-00001.parquet")
    assert report["best_val_loss"] == pytest.approx(held_out["loss"])
    assert scores(base, folder) == held_out

    other = tmp_path / "other"
    other.mkdir()
    write(other / os.fsdecode(b"caf\xe9_train.jsonl"), [{"text": "xa"}, {"text": "xb"}])
    write(other / "val.jsonl", [{"text": "xv"}])
    assert previewed(base, other) == LEARNT

    write(folder / "train.jsonl", [{"text": "xc"}])
    assert "--val-data" in error_of("train", "--from", base, "--data", folder, "--preview")
    (folder / "train.jsonl").unlink()
    (folder / "data/train-00000-of-00002.parquet").unlink()
    assert "1 of the 2 shards" in error_of("train", "--from", base, "--data", folder, "--preview")


def test_a_data_set_comes_from_the_hub(base, hub):  # noqa: F811
    hub.is_data_set = True
    hub.files = DATA_SET | {"long/train.parquet": texts("xc", "xc")}
    error = error_of("train", "--from", base, "--data", NAME, "--preview", env=hub.env())
    assert f"--data {NAME}:NAME" in error
    assert previewed(base, f"{NAME}:long", env=hub.env()) == ["x⟦c<|end|>⟧"]
    hub.files = DATA_SET
    assert previewed(base, f"https://huggingface.co/datasets/{NAME}", env=hub.env()) == LEARNT
    assert not any("test" in it for it in hub.downloads())
    assert (hub.home / "hub/datasets--someone--model/refs/main").read_text() == hub.commit

    hub.requests.clear()
    assert "No such file" in error_of("eval", base, "--data", "someone/typo.jsonl", env=hub.env())
    assert not hub.requests


def test_epochs_a_template_and_a_text_to_validate_on(base, prose, tmp_path):
    data = write(tmp_path / "a.jsonl", [{"prompt": "p" * 40, "completion": "c" * 40}] * 11)
    template = tmp_path / "own.jinja"
    template.write_text(TEMPLATE.replace("\n", ": "))
    flags = ["--epochs", 1.5, "--accumulate", 4, "--chat-template", template]
    assert run_json(*training(base, tmp_path / "a", data), *flags)["steps"] == 4
    assert AutoTokenizer.from_pretrained(tmp_path / "a").chat_template == template.read_text()

    other = tmp_path / "other.txt.gz"
    other.write_bytes(gzip.compress(b"Tin and lead. " * 20))
    flags = ["--val-data", other, "--steps", 1, "--lr", 0]
    report = run_json(*training(base, tmp_path / "b", prose), *flags)
    assert report["best_val_loss"] == pytest.approx(scores(base, other)["loss"])


def test_the_context_fits_the_data_and_the_step_the_memory(tmp_path):
    base = save_chat_model(tmp_path / "base")
    config = json.loads((base / "config.json").read_text())
    (base / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 4096}))
    data = write(tmp_path / "a.jsonl", [{"text": f"{n}, tin" * 50} for n in range(9)])

    def train(out, *flags):
        line = ["train", "--from", base, "--data", data, "--out", tmp_path / out, "--device", "cpu"]
        result = run(*line, "--lora", 2, "--schedule", "constant", "--json", *flags)
        return json.loads(result.stdout), result.stderr

    roomy, _ = train("roomy", "--steps", 2)
    assert roomy["truncated_examples"] == 0
    most = roomy["memory_bytes"] * 0.6
    split, notes = train("split", "--steps", 1, "--memory", most / 2**30)
    assert re.search(r"takes --batch 2 --accumulate 2\n", notes)
    assert split["memory_bytes"] < most
    # It keeps that batch, though there is now room.
    train("split", "--steps", 2, "--resume")
    _, notes = train("again", "--steps", 2, "--batch", 4, "--memory", 1.4 * most / 2**30)
    assert "--batch 4 --accumulate 1, and recomputes" in notes
    expected = load_file(tmp_path / "roomy/checkpoint.ingot")
    for out in ("split", "again"):
        for name, weight in load_file(tmp_path / out / "checkpoint.ingot").items():
            if name.startswith("optimizer.mean"):
                assert (weight - expected[name]).norm() <= 1e-3 * expected[name].norm()

    # The release's default was 256.
    train("released", "--steps", 1, "--context", 256)
    assert train("released", "--steps", 2, "--resume")[0]["truncated_examples"] == 9
