"""Whisper with real weights, against transformers."""

import functools
import re

import numpy as np
import openai
import pytest
import soundfile
import torch
from serving import serve
from support import ROOT, run, run_json
from test_embeddings import downloaded
from transformers import WhisperForConditionalGeneration, WhisperProcessor

pytestmark = pytest.mark.hub

SPEECH = ROOT / "tests/fixtures/speech.flac"
SAMPLES, RATE = soundfile.read(SPEECH, dtype="float32")
TINY = "openai/whisper-tiny"


@functools.cache
def greedy_text(name, **options):
    processor = WhisperProcessor.from_pretrained(downloaded(name))
    model = WhisperForConditionalGeneration.from_pretrained(downloaded(name))
    features = processor(SAMPLES, sampling_rate=RATE, return_tensors="pt").input_features
    ids = model.generate(features, do_sample=False, num_beams=1, **options)
    return processor.batch_decode(ids, skip_special_tokens=True)[0].strip()


def transcribe(name, path, *flags, device="cpu"):
    return run_json(
        "transcribe", downloaded(name), path, "--device", device, "--dtype", "f32", *flags
    )


@pytest.mark.parametrize("name", [TINY, "openai/whisper-base"])
def test_greedy_text(name, device):
    transcript = transcribe(name, SPEECH, device=device)
    assert (transcript["text"], transcript["language"]) == (greedy_text(name), "en")


def test_timestamps_and_subtitles():
    assert transcribe(TINY, SPEECH, "--timestamps")["text"] == greedy_text(
        TINY, return_timestamps=True
    )
    line = ["transcribe", downloaded(TINY), SPEECH, "--device", "cpu", "--format"]
    assert re.match(r"1\n00:00:00,000 --> 00:00:0\d,\d{3}\n\w", run(*line, "srt").stdout)
    assert re.match(r"WEBVTT\n\n00:00:00\.000 --> ", run(*line, "vtt").stdout)


@pytest.mark.parametrize(("suffix", "rate"), [("wav", 44100), ("mp3", 48000), ("flac", 22050)])
def test_stereo_at_any_rate(suffix, rate, tmp_path):
    count = len(SAMPLES) * rate // RATE
    stretched = torch.fft.irfft(torch.fft.rfft(torch.tensor(SAMPLES)), count).numpy() * rate / RATE
    path = tmp_path / f"speech.{suffix}"
    soundfile.write(path, np.stack([stretched, stretched], 1).clip(-1, 1), rate)
    assert transcribe(TINY, path)["text"] == greedy_text(TINY)


def test_a_long_recording_loses_nothing_in_any_batch(tmp_path):
    path = tmp_path / "long.wav"
    soundfile.write(path, np.tile(np.pad(SAMPLES, (0, 23 * RATE - len(SAMPLES))), 3), RATE)
    together, alone = (transcribe(TINY, path, "--batch", count) for count in (4, 1))
    assert together["segments"] == alone["segments"]
    assert together["text"].count("and we will stay at home.") == 3
    assert together["text"].endswith("home.")


def test_the_openai_package():
    with serve(downloaded(TINY)) as served:
        ask = functools.partial(served.client().audio.transcriptions.create, model=served.name)
        assert ask(file=SPEECH).text == greedy_text(TINY)
        assert ask(file=SPEECH, response_format="verbose_json").segments[0].start == 0
        with pytest.raises(openai.BadRequestError, match="is not a whole WAV"):
            ask(file=("a.wav", b"nothing of the kind"))
