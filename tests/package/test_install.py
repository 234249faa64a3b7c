"""Each way of getting Ingot trains and generates outside the checkout, with the system's tools."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from support import BIN_DIR, DEPS, ROOT, output_of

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


def build_and_run_project(folder, getting_ingot, text, *options):
    if not shutil.which("c++", path=OUTSIDE["PATH"]):
        pytest.skip("needs a C++ compiler on the system")
    (folder / "main.cpp").write_text(TRAIN_IN_CPP)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(Mine CXX)\n{getting_ingot}\n"
        "add_executable(mine main.cpp)\ntarget_link_libraries(mine Ingot::ingot)\n"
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


def test_the_archive_s_program(unpacked, prose, tmp_path):
    program = unpacked / "bin/ingot"
    assert str(ROOT) not in outside(tmp_path, "ldd", program)
    outside(tmp_path, program, "train", "--data", prose, "--out", "model", "--steps", 30)
    assert len(outside(tmp_path, program, "run", "model", "-n", 20).strip()) > 0


def test_find_package_on_the_archive(unpacked, prose, tmp_path):
    getting = "find_package(Ingot 0.1 REQUIRED)"
    build_and_run_project(tmp_path, getting, prose, f"-DCMAKE_PREFIX_PATH={unpacked}")


@pytest.mark.source
def test_fetch_content_from_a_git_url(prose, tmp_path):
    commit = output_of("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    getting = f"FetchContent_Declare(Ingot GIT_REPOSITORY {ROOT.as_uri()} GIT_TAG {commit})"
    build_and_run_project(
        tmp_path, f"include(FetchContent)\n{getting}\nFetchContent_MakeAvailable(Ingot)", prose
    )


@pytest.mark.source
def test_pip_from_a_git_url_and_from_the_wheel_that_it_built(prose, tmp_path):
    def install(name, source):
        folder = tmp_path / name
        output_of(sys.executable, "-m", "venv", folder)
        # pip keeps the wheel that it builds from a commit.
        pip = [folder / "bin/pip", "--cache-dir", tmp_path / "cache"]
        outside(folder, *pip, "install", source)
        assert len(outside(folder, "bin/python", "-c", TRAIN_IN_PYTHON, prose)) == 20

    commit = output_of("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    install("from git", f"git+{ROOT.as_uri()}@{commit}")
    install("from a wheel", next((tmp_path / "cache").rglob("ingot-*.whl")))
