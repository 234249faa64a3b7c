"""Quantizes matrices with the code of those who made each format.

A packer takes a weight. It gives the tensors that stand for it, by the endings of their names, and
the values that the maker's own code reads from them.
"""

import functools
import importlib
import importlib.util
import sys
from types import SimpleNamespace
from unittest import mock

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from support import DEPS
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize


@functools.cache
def submodule(name):
    """Without running its packages, which need an older transformers, or leaving them for PEFT."""
    parts = name.split(".")
    folder = DEPS / "packers"
    with mock.patch.object(sys, "path", [*sys.path, str(folder)]):
        for package in (".".join(parts[:count]) for count in range(1, len(parts))):
            sys.modules[package] = importlib.util.module_from_spec(
                importlib.util.find_spec(package)
            )
        module = importlib.import_module(name)
    for loaded in [it for it in sys.modules if it.split(".")[0] == parts[0]]:
        del sys.modules[loaded]
    return module


def rounded(weight, bits, groups, is_symmetric):
    """A layer with the nearest weights, and each group's scale and zero, as `[rows, groups]`."""
    members = torch.stack([weight[:, groups == it] for it in groups.unique()], 1)
    least, most = members.amin(2), members.amax(2)
    top = 2**bits - 1
    if is_symmetric:
        scales = (2 * torch.maximum(-least, most) / top).half().float()
        zeros = torch.full_like(scales, 2 ** (bits - 1))
    else:
        scales = ((most - least) / top).half().float()
        # AutoGPTQ cannot pack a zero of 0.
        zeros = (-least / scales).round().clamp(1, top)
    codes = (weight / scales[:, groups] + zeros[:, groups]).round().clamp(0, top)
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight.data = (codes - zeros[:, groups]) * scales[:, groups]
    return layer, scales, zeros


def awq(group_size):
    def pack(weight):
        gemm = submodule("awq.modules.linear.gemm")
        layer, scales, zeros = rounded(
            weight, 4, torch.arange(weight.shape[1]) // group_size, False
        )
        packed = gemm.WQLinear_GEMM.from_linear(layer, 4, group_size, False, scales.T, zeros.T)
        packed.cpu()
        values = gemm.dequantize_gemm(
            packed.qweight, packed.qzeros, packed.scales.float(), 4, group_size
        )
        return packed.state_dict(), values.T

    settings = {"bits": 4, "group_size": group_size, "version": "gemm", "zero_point": True}
    return {"quant_method": "awq", **settings}, pack


def gptq(bits, group_size, sym, desc_act=False):
    def pack(weight):
        module = submodule("auto_gptq.nn_modules.qlinear.qlinear_cuda_old")
        rows, columns = weight.shape
        packed = module.QuantLinear(bits, group_size, columns, rows, True, weight_dtype=torch.float)
        groups = torch.arange(columns) // packed.group_size
        if desc_act:
            module = submodule("auto_gptq.nn_modules.qlinear.qlinear_cuda")
            packed = module.QuantLinear(bits, group_size, columns, rows, True)
            groups = groups[torch.randperm(columns)]
        packed.pack(*rounded(weight, bits, groups, sym), groups.int())
        packed.float()
        # As AutoGPTQ's files have them, with a bias of zeros.
        stored = {**packed.state_dict(), "scales": packed.scales.half()}
        return stored, packed(torch.eye(columns)).T

    settings = {"bits": bits, "group_size": group_size, "sym": sym, "desc_act": desc_act}
    return {"quant_method": "gptq", **settings}, pack


def compressed(kind, **settings):
    arguments = QuantizationArgs(**settings)
    scheme = QuantizationScheme(targets=["Linear"], weights=arguments)
    compressor = BaseCompressor.get_value_from_registry(kind)

    def pack(weight):
        rows, columns = weight.shape
        tile = {"tensor": weight.shape, "channel": (1, columns), "group": (1, arguments.group_size)}
        height, width = arguments.block_structure or tile[arguments.strategy]
        tiles = weight.view(rows // height, height, columns // width, width)
        scales, zeros = calculate_qparams(tiles.amin((1, 3)), tiles.amax((1, 3)), arguments)
        if arguments.strategy == "tensor":
            scales, zeros = scales.flatten(), zeros.flatten()
        given = {"weight": weight, "weight_scale": scales, "weight_zero_point": zeros}
        stored = compressor.compress(given, scheme)
        return stored, compressor.decompress(stored, scheme)["weight"]

    groups = {"group_0": scheme.model_dump(mode="json")}
    return {"quant_method": "compressed-tensors", "format": kind, "config_groups": groups}, pack


def fp8(block_size):
    settings = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": block_size}
    owner = SimpleNamespace(quantization_config=SimpleNamespace(**settings, scale_fmt="float"))

    def pack(weight):
        stored = Fp8Quantize(owner)._quantize_one("layer.weight", weight)
        stored = {name.removeprefix("layer."): it for name, it in stored.items()}
        values = Fp8Dequantize(owner)._dequantize_one(*stored.values(), torch.float32)
        return {**stored, "input_scale": torch.ones(1)}, values

    return settings, pack
