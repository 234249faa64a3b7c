"""Drivers that are old, hidden or wrong."""

import json
import os
from pathlib import Path

import pytest
from support import BIN_DIR, run, run_json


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
