"""What each released format version stored still opens. tests/fixtures/README.md says how."""

import shutil

import numpy as np
import pytest
from peft import PeftModel
from support import ROOT, ingot_logits, largest_difference, run_json, torch_logits
from transformers import AutoModelForCausalLM, AutoTokenizer

VERSIONS = sorted((ROOT / "tests/fixtures").glob("version-*"))
SHAPE = ["--layers", 1, "--heads", 1, "--width", 8, "--context", 8, "--batch", 2]
SETTINGS = [*SHAPE, "--schedule", "constant", "--warmup", 0, "--lr", 0.01, "--device", "cpu"]
IDS = [3, 1, 4, 1, 5]


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
class TestAVersion:
    def test_its_checkpoint_resumes_on_its_tokens(self, stored, tmp_path):
        resumed = shutil.copytree(stored / "run", tmp_path / "resumed")
        flags = ["train", "--data", stored / "tokens", *SETTINGS, "--steps", 20]
        assert run_json(*flags, "--out", resumed, "--resume")["steps"] == 20
        run_json(*flags, "--out", tmp_path / "whole")
        expected = ingot_logits(tmp_path / "whole", IDS)
        # Another processor may round differently.
        assert largest_difference(ingot_logits(resumed, IDS), expected) < 1e-4
        assert largest_difference(ingot_logits(stored / "run", IDS), expected) > 1e-2

    def test_its_shard_holds_the_text(self, stored):
        ids = np.fromfile(stored / "tokens/shard-00000.tokens", "<u2").tolist()
        tokenizer = AutoTokenizer.from_pretrained(stored / "tokens")
        assert tokenizer.decode(ids) == (stored.parent / "text.txt").read_text()

    def test_its_adapter_gives_peft_s_logits(self, stored):
        base = AutoModelForCausalLM.from_pretrained(stored / "run")
        plain = torch_logits(base, IDS)
        expected = torch_logits(PeftModel.from_pretrained(base, stored / "adapter"), IDS)
        ours = ingot_logits(stored / "run", IDS, "cpu", "--adapter", stored / "adapter")
        assert largest_difference(ours, expected) < 1e-5
        assert largest_difference(plain, expected) > 1e-3
