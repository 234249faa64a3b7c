"""Drivers that are old, hidden or wrong."""

import json
import os
import platform
import re
from pathlib import Path

import numpy as np
import pytest
from support import (
    BIN_DIR,
    DEPS,
    largest_difference,
    output_of,
    random_gpt2,
    run,
    run_json,
    torch_logits,
)

# Each GPU of vendor_driver.cpp, with a size of subgroup and the tests that its limits bear on most.
VENDORS = {
    "amd": (16, "Softmax.*"),
    "apple": (4, "Reduce.*:Norm.*"),
    "adreno": (8, "Movement.*"),
    "mali": (16, "CrossEntropy.*"),
    "intel": (8, "Matmul.*"),
}


def system_driver(name):
    path = Path(f"/usr/share/vulkan/icd.d/{name}_icd.{platform.machine()}.json")
    if not path.exists():
        pytest.skip("needs the system's mesa-vulkan-drivers")
    return {"VK_DRIVER_FILES": str(path)}


@pytest.mark.slow
@pytest.mark.parametrize("family", ["vega10", "navi21"])
def test_amd_s_compiler_takes_every_kernel_without_cooperative_matrices(family):
    env = {**os.environ, **system_driver("radeon"), "RADV_FORCE_FAMILY": family}
    symbols = output_of("nm", "-D", "--defined-only", BIN_DIR.parent / "lib/libingot.so")
    sets = re.findall(r" [DR] (_ZN5ingot7kernels\d+[a-z_0-9]+E)$", symbols, re.MULTILINE)
    hardware, *compiled = output_of(BIN_DIR / "oracle_pipelines", *sets, env=env).splitlines()
    assert family.upper() in hardware
    assert {"attention_forward", "matmul", "norm_backward"} <= set(compiled)


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [4, 16])
def test_the_system_s_lavapipe_with_other_subgroups(lanes, small_run, tmp_path):
    env = {
        **system_driver("lvp"),
        "LP_NATIVE_VECTOR_WIDTH": str(32 * lanes),
        "GALLIVM_PERF": "nopt",
    }
    (report,) = run_json("devices", "--check", "--device", "vulkan", env=env)["devices"]
    assert report["subgroup_size"] == lanes
    line = [it for it in small_run if it not in ("--device", "cpu")]

    def train_and_write(device):
        out, flags = tmp_path / device, ["--device", device, "--dtype", "f32"]
        loss = run_json(*line, *flags, "--steps", 5, "--out", out, env=env)["best_val_loss"]
        return loss, run(
            "run", out, "-p", "the", "-n", 8, "--temperature", 0, *flags, env=env
        ).stdout

    loss, text = train_and_write("cpu")
    assert train_and_write("vulkan") == (pytest.approx(loss, rel=1e-4), text)


def vendor_driver(gpu, lanes, folder):
    """Lavapipe with that GPU's limits, under the validation layer."""
    shared = DEPS / "share/vulkan"
    path = shared / f"icd.d/lvp_icd.{platform.machine()}.json"
    if not path.exists():
        pytest.skip("needs the lavapipe of scripts/setup")
    manifest = json.loads(path.read_text())
    lavapipe = manifest["ICD"]["library_path"]
    manifest["ICD"]["library_path"] = str(BIN_DIR / "oracle_vendor_driver.so")
    (folder / "driver.json").write_text(json.dumps(manifest))
    return {
        "VK_DRIVER_FILES": str(folder / "driver.json"),
        "VK_LAYER_PATH": str(shared / "explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VENDOR_GPU": gpu,
        "VENDOR_LAVAPIPE": lavapipe,
        "LP_NATIVE_VECTOR_WIDTH": str(32 * lanes),
        "GALLIVM_PERF": "nopt",
    }


@pytest.mark.slow
@pytest.mark.parametrize("gpu", VENDORS)
def test_the_op_harness_under_a_vendor_s_limits(gpu, tmp_path):
    lanes, tests = VENDORS[gpu]
    env = {**os.environ, **vendor_driver(gpu, lanes, tmp_path), "INGOT_TEST_DEVICES": "vulkan"}
    tests = os.environ.get("INGOT_VENDOR_TESTS", tests)
    output = output_of(BIN_DIR / "test_ops", f"--gtest_filter={tests}", env=env)
    assert "[       OK ]" in output
    assert "Validation Error" not in output


def test_intel_s_matrices_are_used(small_run, tmp_path):
    line = [it for it in small_run if it not in ("--device", "cpu")]
    line += ["--device", "vulkan", "--dtype", "f16", "--steps", 1, "--out", tmp_path / "out"]
    result = run(*line, "--profile", env=vendor_driver("intel", 8, tmp_path))
    assert "matmul_cooperative" in result.stderr
    assert "wrongly" not in result.stderr


def test_an_apu_computes_beyond_its_own_heap(tmp_path):
    # The table alone has 39 MiB, and the heap 32.
    model = random_gpt2(vocab_size=80_000)
    model.save_pretrained(tmp_path / "model")
    line = ["logits", tmp_path / "model", "--ids", "1,2", "--out", tmp_path / "logits.npy"]
    result = run(*line, "--device", "vulkan", env=vendor_driver("amd-apu", 8, tmp_path))
    assert "Validation Error" not in result.stdout
    assert "cpu" not in result.stderr
    assert largest_difference(np.load(tmp_path / "logits.npy"), torch_logits(model, [1, 2])) < 1e-4


def test_a_device_checks_itself(device):
    (report,) = run_json("devices", "--check", "--device", device)["devices"]
    assert {it["dtype"] for it in report["checks"]} == set(report["dtypes"])
    assert [it for it in report["checks"] if not it["passes"]] == []
    assert all(
        it["error"] > 0
        for it in report["checks"]
        if it["name"] == "product" and it["dtype"] != "f32"
    )
    if device == "cuda":
        assert report["cublas"]
        assert report["cudnn"]


def test_a_gpu_whose_driver_is_too_old_is_passed_over_aloud(character_model, tmp_path):
    if "this build has no CUDA" in run("devices").stdout:
        pytest.skip("this build has no CUDA")
    # Any library without the driver's functions will do.
    (tmp_path / "libcuda.so.1").symlink_to(BIN_DIR / "oracle_failing_calls.so")
    folders = f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    result = run("run", character_model, "-p", "a", "-n", 1, env={"LD_LIBRARY_PATH": folders})
    assert "warning: cuda is passed over: libcuda.so.1 is too old" in result.stderr


def test_a_portability_driver_is_found(tmp_path):
    if "VK_DRIVER_FILES" not in os.environ:
        pytest.skip("needs the manifest of a driver in VK_DRIVER_FILES")
    path = Path(os.environ["VK_DRIVER_FILES"])
    manifest = json.loads(path.read_text())
    driver = manifest["ICD"]
    if "/" in driver["library_path"]:
        driver["library_path"] = str(path.parent / driver["library_path"])
    driver["is_portability_driver"] = True
    (tmp_path / "driver.json").write_text(json.dumps(manifest | {"file_format_version": "1.0.1"}))
    devices = run_json("devices", env={"VK_DRIVER_FILES": str(tmp_path / "driver.json")})["devices"]
    assert any(it["name"] == "vulkan:0" and it["available"] for it in devices)
