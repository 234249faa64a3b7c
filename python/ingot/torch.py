"""The row kernels as PyTorch functions, with gradients. Each works over the last dimension."""

from typing import Any, Literal

import torch
from torch import Tensor

from ingot import rows

__all__ = ["cross_entropy", "layer_norm", "log_softmax", "rms_norm", "softmax"]


def _stream(x: Tensor) -> int:
    return int(torch.cuda.current_stream(x.device).cuda_stream) if x.is_cuda else 0


def _rows(x: Tensor) -> Tensor:
    """Copied only if its rows are not contiguous and evenly spaced."""
    x = x.detach()
    return x if x.dim() == 2 and x.stride(1) == 1 and x.stride(0) > 0 else x.contiguous()


def _floats(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, log: bool, scale: float, mask: Tensor | None, causal: bool
    ) -> Tensor:
        if mask is not None and mask.requires_grad:
            raise ValueError("the mask gets no gradient, so it may not require one")
        if mask is not None and mask.is_floating_point():
            mask = mask.to(x.dtype)
        y = x.new_empty(x.shape)
        rows.softmax(_rows(x), y, log=log, scale=scale, mask=mask, causal=causal, stream=_stream(x))
        ctx.save_for_backward(y)
        ctx.log, ctx.scale = log, scale
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        _refuse_second_order()
        (y,) = ctx.saved_tensors
        dx = torch.empty_like(y)
        rows.softmax_backward(
            y.detach(), _rows(dy), dx, log=ctx.log, scale=ctx.scale, stream=_stream(y)
        )
        return dx, None, None, None, None


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, options: dict[str, Any]) -> Tensor:
        scores = _floats(logits, *targets.shape, 4)
        rows.cross_entropy(_rows(logits), targets, scores, **options, stream=_stream(logits))
        ctx.save_for_backward(logits, targets, scores)
        ctx.options = options
        return scores[..., 0].clone()

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        _refuse_second_order()
        logits, targets, scores = ctx.saved_tensors
        dx = logits.new_empty(logits.shape)
        rows.cross_entropy_backward(
            _rows(logits), targets, scores, dy.contiguous(), dx, **ctx.options, stream=_stream(dx)
        )
        return dx, None, None


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, centered: bool, epsilon: float
    ) -> Tensor:
        y = x.new_empty(x.shape)
        statistics = _floats(x, x.numel() // max(weight.numel(), 1), 2)
        rows.norm(
            _rows(x),
            weight.detach(),
            y,
            centered=centered,
            bias=None if bias is None else bias.detach(),
            epsilon=epsilon,
            statistics=statistics,
            stream=_stream(x),
        )
        ctx.save_for_backward(x, weight, statistics)
        ctx.centered = centered
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        _refuse_second_order()
        x, weight, statistics = (each.detach() for each in ctx.saved_tensors)
        dx = x.new_empty(x.shape)
        dweight, dbias = (
            torch.empty_like(weight) if needed else None for needed in ctx.needs_input_grad[1:3]
        )
        rows.norm_backward(
            _rows(x),
            weight,
            statistics,
            _rows(dy),
            dx,
            centered=ctx.centered,
            dweight=dweight,
            dbias=dbias,
            workspace=_floats(x, rows.norm_workspace_size(weight)),
            stream=_stream(x),
        )
        return dx, dweight, dbias, None, None


def _refuse_second_order() -> None:
    if torch.is_grad_enabled():
        raise RuntimeError("Ingot's row kernels have no second derivative")


def softmax(
    x: Tensor, *, scale: float = 1.0, mask: Tensor | None = None, causal: bool = False
) -> Tensor:
    """A boolean mask hides where it is false, and any other is added. A hidden row gives zeros."""
    return _Softmax.apply(x, False, scale, mask, causal)


def log_softmax(
    x: Tensor, *, scale: float = 1.0, mask: Tensor | None = None, causal: bool = False
) -> Tensor:
    return _Softmax.apply(x, True, scale, mask, causal)


def cross_entropy(
    logits: Tensor,
    targets: Tensor,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Tensor:
    """In float32. With every target ignored, the mean is 0."""
    options = {"ignore_index": ignore_index, "label_smoothing": label_smoothing}
    losses = _CrossEntropy.apply(logits, targets.int().contiguous(), options)
    if reduction == "mean":
        return losses.sum() / (targets != ignore_index).sum().clamp(min=1)
    if reduction not in ("sum", "none"):
        raise ValueError(f"the reduction is {reduction!r}, but should be mean, sum or none")
    return losses.sum() if reduction == "sum" else losses


def layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, epsilon: float = 1e-5
) -> Tensor:
    return _Norm.apply(x, weight.float(), None if bias is None else bias.float(), True, epsilon)


def rms_norm(x: Tensor, weight: Tensor, epsilon: float = 1e-6) -> Tensor:
    """A weight that is shorter than a row normalises each run of its length on its own."""
    return _Norm.apply(x, weight.float(), None, False, epsilon)
