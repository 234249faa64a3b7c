"""Times the matrix products of GPT-2 in Ingot and in cuBLAS, which PyTorch calls."""

import argparse
import statistics
from typing import Any

import torch
from support import ingot, print_table
from torch_timing import median_seconds


def time_cublas(product: dict[str, Any], dtype: str) -> float:
    """With the operands laid out as they are in that pass."""
    m, n, k = product["m"], product["n"], product["k"]
    options = {"device": "cuda", "dtype": torch.float32 if dtype == "f32" else torch.bfloat16}
    a = torch.randn(m, k, **options)
    b = torch.randn(k, n, **options)
    if product["pass"] == "forward":
        b = b.T.contiguous().T
    if product["pass"] == "weight gradient":
        a = a.T.contiguous().T
    return median_seconds(lambda: a @ b, "cuda", 0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="webgpu", help="Ingot's, separated by commas")
    parser.add_argument("--dtype", choices=["bf16", "f32"], default="f32")
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False

    devices = options.devices.split(",")
    reports = [ingot("bench", "matmul", "--device", it, "--dtype", options.dtype) for it in devices]
    rows, ratios = [], []
    for products in zip(*(report["products"] for report in reports), strict=True):
        first = products[0]
        peer = first["tflops"] * first["seconds"] / time_cublas(first, options.dtype)
        ratios.append([product["tflops"] / peer for product in products])
        ours = [f"{it['tflops']:.1f} ({it['tflops'] / peer:.2f})" for it in products]
        rows.append([f"{first['layer']}, {first['pass']}", f"{peer:.1f}", *ours])
    means = [f"({statistics.geometric_mean(column):.2f})" for column in zip(*ratios, strict=True)]
    print(f"{options.dtype} on {reports[0]['hardware']}: TFLOP/s, and the ratio to cuBLAS")
    print_table(["", "cuBLAS", *devices], [*rows, ["geometric mean", "", *means]])


if __name__ == "__main__":
    main()
