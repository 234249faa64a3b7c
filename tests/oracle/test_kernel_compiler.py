"""A kernel whose directives would build other code than was meant does not build."""

import subprocess

import pytest
from support import BIN_DIR

KERNEL = 'extern "C" __global__ __launch_bounds__(32) void early(uint n) { wait_for_earlier(); }\n'


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("// It starts early. targets: cuda80 cuda90", "needs a line of its own"),
        ("// It starts early.", "needs the target cuda90"),
        ("// targets: cuda80", "needs the target cuda90"),
    ],
)
def test_a_kernel_that_could_not_wait_is_refused(comment, message, tmp_path):
    (tmp_path / "early.cu").write_text(f"{comment}\n{KERNEL}")
    line = [BIN_DIR / "kernel_compiler", tmp_path / "early.cu", tmp_path, tmp_path, "slangc"]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr
