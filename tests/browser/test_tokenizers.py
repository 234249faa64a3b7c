"""JavaScript's regular expressions and Unicode tables give the native program's tokens."""

import json
import random

import numpy as np
import pytest
from support import ingot_ids, ingot_logits, random_gpt2
from test_module import Tab
from text_support import AWKWARD_PIECES, FAMILIES, PLAIN_PIECES, family_tokenizer, save

PIECES = [*PLAIN_PIECES, *AWKWARD_PIECES, "\ufeff", "\u0085", "ſ'S", "\r"]


@pytest.mark.parametrize("style", [*FAMILIES, "folded"])
def test_the_tokens_are_the_native_ones(style, shared_page, site, hub, tmp_path):
    save(family_tokenizer("qwen2" if style == "folded" else style), tmp_path)
    if style == "folded":
        description = json.loads((tmp_path / "tokenizer.json").read_text())
        steps = [{"type": "NFKD"}, {"type": "Lowercase"}]
        description["normalizer"] = {"type": "Sequence", "normalizers": steps}
        split = {"type": "Split", "behavior": "Isolated", "invert": False}
        pattern = {"Regex": r"\p{Han}|\d{2}|^.|\w+\b|[\-\x{1F642}]"}
        description["pre_tokenizer"]["pretokenizers"][0] = {**split, "pattern": pattern}
        (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    text = "\ufeff" + "".join(random.Random(0).sample(PIECES * 3, 3 * len(PIECES)))
    ids = ingot_ids(tmp_path, text)
    random_gpt2(vocab_size=1024, n_positions=2048, n_embd=16, n_layer=1, n_head=1).save_pretrained(
        tmp_path
    )
    hub.folders[f"someone/{style}"] = tmp_path

    # The module shows no ids, but each one's surprise tells it from the others.
    nats = Tab(shared_page, site, hub)(
        "return [...(await (await ingot.load(name, { endpoint })).surprise(text)).nats];",
        name=f"someone/{style}",
        text=text,
    )
    logits = ingot_logits(tmp_path, ids)[:-1]
    expected = np.log(np.exp(logits).sum(1)) - logits[range(len(logits)), ids[1:]]
    assert nats[1:] == pytest.approx(expected, abs=1e-3)
