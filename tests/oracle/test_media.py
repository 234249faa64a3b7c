"""Pictures as people save them give the clean file's result, and bad media a quick error."""

import io
import re
import resource
import struct
import subprocess
import zlib

import numpy as np
import pytest
import soundfile
from PIL import Image, ImageOps
from sighted import photo, save_sighted
from support import command
from test_vision import logits_of

PHOTO = photo(48, 32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_sighted("qwen3_vl", folder)
    return folder


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def turned(kind, orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return encoded(PHOTO, kind, exif=tags)


SEE_THROUGH = PHOTO.copy()
SEE_THROUGH.putalpha(photo(48, 32).convert("L").point(lambda level: 255 * (level > 128)))
DEEP = Image.fromarray(np.array(PHOTO.convert("L"), np.uint16) * 257)
SAVED = {
    **{f"orientation {number}": turned("JPEG", number) for number in range(1, 9)},
    "turned png": turned("PNG", 6),
    "turned webp": turned("WEBP", 8),
    "progressive": encoded(PHOTO, "JPEG", progressive=True),
    "grey jpeg": encoded(PHOTO.convert("L"), "JPEG"),
    "inks": encoded(PHOTO.convert("CMYK"), "JPEG"),
    "palette": encoded(PHOTO.convert("P"), "PNG"),
    "16 bits": encoded(DEEP, "PNG"),
    "transparent png": encoded(SEE_THROUGH, "PNG"),
    "transparent webp": encoded(SEE_THROUGH, "WEBP", lossless=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_picture_is_what_pillow_shows(model, name, tmp_path):
    (tmp_path / "saved").write_bytes(SAVED[name])
    shown = ImageOps.exif_transpose(Image.open(tmp_path / "saved"))
    shown = (PHOTO.convert("L") if name == "16 bits" else shown).convert("RGBA")
    white = Image.new("RGBA", shown.size, "white")
    Image.alpha_composite(white, shown).convert("RGB").save(tmp_path / "clean.png")
    saved, clean = (logits_of(model, "a", [tmp_path / it], "cpu") for it in ("saved", "clean.png"))
    assert np.array_equal(saved[1], clean[1])


def png_claiming(width, height):
    small = encoded(PHOTO, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + small[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


def recording(samples, kind, rate=16000, subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=kind)
    return file.getvalue()


NOISE = np.random.default_rng(0).uniform(-1, 1, 40000)
BAD = {
    "empty picture": ("--image", b"", "is empty"),
    "text as a picture": ("--image", b"hello", "is not a JPEG, a PNG or a WebP"),
    **{
        f"half a {kind}": ("--image", encoded(photo(200, 200), kind)[:2000], "damaged or cut short")
        for kind in ("JPEG", "PNG", "WEBP")
    },
    "too many pixels": ("--image", png_claiming(60000, 60000), "the limit is"),
    "pixels that are not there": ("--image", png_claiming(8000, 8000), "damaged or cut short"),
    "a thread": ("--image", png_claiming(50000, 1), "at most 200 times"),
    "empty sound": ("--audio", b"", "is empty"),
    "text as a sound": ("--audio", b"hello" * 20, "is not a whole WAV"),
    "no samples": ("--audio", recording(NOISE[:0], "WAV"), "has no samples"),
    "half a flac": ("--audio", recording(NOISE, "FLAC")[:30000], "is (damaged|cut short)"),
    "too long": ("--audio", recording(np.zeros(10**6), "FLAC", 1000), "which is the limit"),
    "not a number": ("--audio", recording(NOISE * np.nan, "WAV", subtype="FLOAT"), "not a finite"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29))
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))


@pytest.mark.measures_memory
@pytest.mark.parametrize("name", BAD)
def test_bad_media_is_refused_within_a_second_and_half_a_gib(model, name, tmp_path):
    flag, content, message = BAD[name]
    (tmp_path / "bad").write_bytes(content)
    line = command("run", model, "-p", "a", flag, tmp_path / "bad", "--device", "cpu")
    result = subprocess.run(line, capture_output=True, text=True, preexec_fn=cap)
    assert result.returncode == 1
    assert re.search(f"{tmp_path}/bad .*{message}", result.stderr), result.stderr
