"""Each way of getting Ingot fine-tunes and serves outside the checkout, with the system's tools."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from serving import save_chat_model, serve
from support import BIN_DIR, DEPS, ROOT, output_of, passages

PATH = [folder for folder in os.get_exec_path() if not Path(folder).is_relative_to(DEPS)]
OUTSIDE = {
    key: value for key, value in os.environ.items() if key not in ("INGOT_DEPS", "PYTHONPATH")
}
OUTSIDE["PATH"] = os.pathsep.join(PATH)
CMAKE = shutil.which("cmake")

TRAIN_IN_CPP = """
#include <ingot/ingot.h>
#include <iostream>

int main(int, char** arguments) {
  const auto opened = ingot::open_training_data(arguments[1], {}, 64);
  ingot::Preset preset = ingot::find_preset("char-tiny");
  preset.training.steps = 30;
  const auto model = ingot::new_model(preset, opened.tokenizer, ingot::Device::best());
  ingot::train(model, opened.tokenizer, *opened.data, "model", preset.training);
  std::cout << ingot::generate(model, opened.tokenizer, "the", {.max_tokens = 20}).text;
}
"""
TRAIN_IN_PYTHON = """
import sys, ingot
ingot.train(sys.argv[1], "model", steps=30)
print(ingot.load("model").generate("the", max_tokens=20), end="")
"""


def outside(folder, *line):
    return output_of(*line, cwd=folder, env=OUTSIDE)


def fine_tune_and_serve(program, folder):
    """With nothing at all on the path."""
    bare = {"PATH": "", "HOME": str(folder)}
    save_chat_model(folder / "base")
    line = [
        "train",
        "--from",
        folder / "base",
        "--data",
        ROOT / "examples/blacksmith.jsonl",
        "--lora",
        4,
    ]
    output_of(program, *line, "--steps", 3, "--batch", 1, "--out", "tuned", cwd=folder, env=bare)
    with serve(folder / "tuned", program=program, env=bare) as served:
        reply = served.client().chat.completions.create(
            model=served.name, messages=[{"role": "user", "content": "Hello"}], max_tokens=3
        )
    assert reply.usage.completion_tokens > 0


def require_compiler():
    if not shutil.which("c++", path=OUTSIDE["PATH"]):
        pytest.skip("needs a C++ compiler on the system")


def build_and_run_project(folder, getting_ingot, text, *options):
    require_compiler()
    (folder / "main.cpp").write_text(TRAIN_IN_CPP)
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(Mine CXX)\n"
        f"add_executable(mine main.cpp)\n{getting_ingot}"
    )
    outside(folder, CMAKE, "-S", ".", "-B", "build", *options)
    outside(folder, CMAKE, "--build", "build", "--parallel", os.cpu_count())
    assert len(outside(folder, "build/mine", text)) == 20


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    output_of("cpack", "--config", BIN_DIR.parent / "CPackConfig.cmake", "-B", folder)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder / "moved here", filter="data")
    return next((folder / "moved here").iterdir())


def test_the_archive_s_program(unpacked, tmp_path):
    program = unpacked / "bin/ingot"
    assert str(ROOT) not in outside(tmp_path, "ldd", program)
    fine_tune_and_serve(program, tmp_path)


def test_find_package_on_the_archive(unpacked, prose, tmp_path):
    getting = passages("cmake", "install")[0]
    build_and_run_project(tmp_path, getting, prose, f"-DCMAKE_PREFIX_PATH={unpacked}")


def test_an_op_of_one_s_own_builds_on_the_archive(unpacked, device, tmp_path_factory):
    require_compiler()
    build = tmp_path_factory.getbasetemp() / "own op"
    if not build.exists():
        source = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("copy") / "examples")
        found = [f"-DCMAKE_PREFIX_PATH={unpacked}", f"-DINGOT_SLANGC={shutil.which('slangc')}"]
        outside(source, CMAKE, "-S", ".", "-B", build, *found)
        outside(source, CMAKE, "--build", build, "--target", "own_op")
    assert output_of(build / "own_op", device) == output_of(BIN_DIR / "own_op", device)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    output_of(ROOT / "scripts/release", folder, BIN_DIR.parent)
    return folder


def pip_install(folder, source):
    output_of(sys.executable, "-m", "venv", folder)
    outside(folder, folder / "bin/pip", "install", source)


@pytest.mark.source
def test_the_wheel(release, prose, tmp_path):
    pip_install(tmp_path, next(release.glob("ingot_ml-*-abi3-manylinux_2_28_*.whl")))
    fine_tune_and_serve(tmp_path / "bin/ingot", tmp_path)
    # As after importing PyTorch, the system's own C++ library is there first.
    system = {"PATH": "", "LD_PRELOAD": str(next(Path("/usr").glob("lib*/**/libstdc++.so.6")))}
    assert (
        len(output_of("bin/python", "-c", TRAIN_IN_PYTHON, prose, cwd=tmp_path, env=system)) == 20
    )


@pytest.mark.source
def test_the_conda_package(release, tmp_path):
    channels = ["--channel", release / "conda", "--channel", "conda-forge"]
    output_of("micromamba", "create", "--yes", "--prefix", tmp_path / "env", *channels, "ingot-ml")
    fine_tune_and_serve(tmp_path / "env/bin/ingot", tmp_path)


@pytest.mark.source
def test_fetch_content_from_a_git_url(prose, tmp_path):
    commit = output_of("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    getting = passages("cmake", "install")[1]
    getting = getting.replace("URL GIT_TAG main", f"{ROOT.as_uri()} GIT_TAG {commit}")
    build_and_run_project(tmp_path, getting, prose)


@pytest.mark.source
def test_pip_from_a_git_url(prose, tmp_path):
    commit = output_of("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    pip_install(tmp_path, f"git+{ROOT.as_uri()}@{commit}")
    assert len(outside(tmp_path, "bin/python", "-c", TRAIN_IN_PYTHON, prose)) == 20
    fine_tune_and_serve(tmp_path / "bin/ingot", tmp_path)
