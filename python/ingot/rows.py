"""The row kernels on the memory of NumPy, PyTorch or any other DLPack arrays, with no copy.

They write into arrays that the caller provides, and an output may be the very same array as an
input. A row is the last dimension, and must be contiguous. On CUDA, the work is queued on `stream`,
a cudaStream_t as a number. `ingot.torch` has the same with allocation and gradients.
"""

from ingot._native import (
    cross_entropy,
    cross_entropy_backward,
    norm,
    norm_backward,
    norm_workspace_size,
    softmax,
    softmax_backward,
)

__all__ = [
    "cross_entropy",
    "cross_entropy_backward",
    "norm",
    "norm_backward",
    "norm_workspace_size",
    "softmax",
    "softmax_backward",
]
