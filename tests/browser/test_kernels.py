"""Chromium's WGSL compiler is stricter than wgpu's, on uniformity and on constants."""

import codecs
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import Page
from support import ROOT

GENERATED = Path(os.environ.get("INGOT_KERNELS", ROOT / "build/generated")) / "kernels"

COMPILE = """async ({ sources, features }) => {
  const adapter = await navigator.gpu.requestAdapter();
  if (!features.every((feature) => adapter.features.has(feature))) return null;
  const device = await adapter.requestDevice({ requiredFeatures: features });
  const errors = await Promise.all(Object.entries(sources).map(async ([name, code]) => {
    const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
    if (!messages.some(({ type }) => type === "error")) return [];
    const lines = code.split("\\n");
    return messages.map(({ message, lineNum }) => `${name}${message}\\n${lines[lineNum - 1]}`);
  }));
  return errors.flat();
}"""


def unescape(text: str) -> str:
    return codecs.decode(text, "unicode_escape")


def embedded_kernels() -> dict[str, str]:
    kernels = {}
    for source in ROOT.glob("src/ops/*/*.slang"):
        if '[shader("compute")]' not in source.read_text():
            continue
        generated = (GENERATED / f"{source.stem}.cpp").read_text()
        for name, literal in re.findall(r'char wgsl_(\w+)_bytes\[\] = ("[^;]*);', generated):
            if code := unescape(re.sub(r'["\n]', "", literal)):
                kernels[f"{source.stem} {name}: "] = code
    return kernels


def device_text(name: str) -> str:
    """One of the strings that the WebGPU device puts around a kernel."""
    source = (ROOT / "src/device/webgpu/pipelines.cpp").read_text()
    found = re.search(rf' {name} =\s+(?:R"\((.*?)\)"|"(.*?)");', source, re.DOTALL)
    assert found, name
    return found[1] or unescape(found[2])


@pytest.mark.parametrize("subgroups", [False, True], ids=["plain", "subgroups"])
@pytest.mark.parametrize("f16", [False, True], ids=["f32", "f16"])
def test_every_kernel_compiles(page: Page, site: str, subgroups: bool, f16: bool) -> None:
    before = device_text("subgroup_directives") if subgroups else ""
    after = device_text("with_subgroups" if subgroups else "without_subgroups")
    sources = {
        name: before + code + after
        for name, code in embedded_kernels().items()
        if ("enable f16;" in code) == f16
    }
    assert len(sources) > 20
    features = ["subgroups"] * subgroups + ["shader-f16"] * f16

    page.goto(f"{site}/module/")
    errors = page.evaluate(COMPILE, {"sources": sources, "features": features})
    if errors is None:
        pytest.skip(f"Chromium's adapter lacks one of {features}")
    print(f"{len(sources)} kernels")
    assert not errors, "\n".join(errors)
