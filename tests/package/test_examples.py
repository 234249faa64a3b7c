"""The programs in examples/, as the build made them."""

import subprocess

import pytest
import torch
from support import BIN_DIR, output_of, run


@pytest.mark.parametrize("name", ["generate", "generate_in_c"])
def test_generating_gives_the_program_s_text(name, character_model):
    # The context is 16.
    expected = run("run", character_model, "-p", "the", "-n", 12, "--temperature", 0).stdout
    assert output_of(BIN_DIR / name, character_model, "the").startswith(expected[:12])

    failure = subprocess.run([BIN_DIR / name, "/absent", "the"], capture_output=True, text=True)
    assert (failure.returncode, failure.stderr) == (1, "there is no folder /absent\n")


def test_a_model_of_one_s_own_learns():
    assert output_of(BIN_DIR / "own_model") == "256 of 256 points are right\n"


def test_a_gru_writes_the_line_that_it_was_taught(tmp_path):
    output = output_of(BIN_DIR / "character_gru", tmp_path / "gru.safetensors")
    assert output == "the quick brown fox jumps over a lazy dog\n"


def test_a_convolutional_network_learns():
    assert output_of(BIN_DIR / "stroke_classifier") == "64 of 64 new strokes are right\n"


def test_an_op_of_one_s_own_matches_pytorch(device):
    x = torch.tensor([-100.0, 0.0, 1.0, 100.0], requires_grad=True)
    y = torch.nn.functional.softplus(x)
    (3 * y).sum().backward()
    printed = [float(word) for word in output_of(BIN_DIR / "own_op", device).split()]
    assert printed == pytest.approx([*y.tolist(), *x.grad.tolist()], abs=1e-4)


def test_the_row_kernels_from_c():
    output = output_of(BIN_DIR / "rows_on_host")
    # log(1 + 1/e + 1/e^2 + 1/e^3) and log(4) have this mean.
    assert "mean loss 0.9132 over 2 targets" in output
    assert "0.25 0.25 0.25 -0.75" in output
