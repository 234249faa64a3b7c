"""A run that is killed at any moment."""

import random
import signal
import subprocess
import time

from support import command, run


def test_a_run_killed_at_50_random_moments_resumes_to_the_same_weights(small_run, tmp_path):
    # It saves so often that many of the moments fall within a save.
    flags = [*small_run, "--steps", 60, "--save-every", 2, "--eval-every", 6, "--dropout", 0.1]
    flags += ["--eval-tokens", 64, "--threads", 1]

    def start(folder):
        process = subprocess.Popen(
            command(*flags, "--out", folder), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while not folder.exists() and process.poll() is None:
            time.sleep(0.0002)
        return process

    def outcome(folder):
        checkpoint = (folder / "checkpoint.ingot").read_bytes()
        # The header has timings. The weights and the optimizer's state follow it.
        state = checkpoint[8 + int.from_bytes(checkpoint[:8], "little") :]
        return state, *(
            (folder / it).read_bytes() for it in ["model.safetensors", "tokenizer.json"]
        )

    whole = start(tmp_path / "whole")
    began = time.monotonic()
    assert whole.wait() == 0
    seconds = time.monotonic() - began

    moments = random.Random(0)
    killed = 0
    for attempt in range(200):
        folder = tmp_path / str(attempt)
        process = start(folder)
        # Squared, so that some come before the first checkpoint.
        time.sleep(moments.random() ** 2 * seconds)
        process.kill()
        killed += process.wait() == -signal.SIGKILL
        run(*flags, "--out", folder, "--resume")
        assert outcome(folder) == outcome(tmp_path / "whole"), attempt
        if killed == 50:
            break
    assert killed == 50
