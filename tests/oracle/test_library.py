"""The ops for models of one's own, and the examples' models, against PyTorch."""

import functools
import math

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import BIN_DIR, output_of
from torch import nn
from torch.nn import functional

DICE = torch.Generator().manual_seed(0)


def draw(*shape, size=1.0):
    """Exact in bf16."""
    return (size * torch.randn(shape, generator=DICE)).bfloat16().float()


def halves(*shape):
    """With ties, zeros and halves."""
    return torch.randint(-5, 6, shape, generator=DICE) / 2


def ids(end, *shape):
    return torch.randint(end, shape, generator=DICE)


class Recurrent:
    def forward(self, x, y, z):
        memory, outputs = (y, z) if isinstance(self, nn.LSTMCell) else y, []
        for row in x.unbind(1):
            memory = super().forward(row, memory)
            outputs.append(memory[0] if isinstance(self, nn.LSTMCell) else memory)
        return torch.stack(outputs, 1) + (
            memory[1][:, None] if isinstance(self, nn.LSTMCell) else 0
        )


class CharacterGru(nn.Module):
    def __init__(self):
        super().__init__()
        self.characters, self.output = nn.Embedding(128, 8), nn.Linear(8, 128)
        self.gru = type("Gru", (Recurrent, nn.GRUCell), {})(8, 8)

    def forward(self, x, ids):
        return self.output(self.gru(self.characters(ids), x, None))


class StrokeClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 8, 3, padding=1), nn.Conv2d(8, 16, 3, padding=1)
        self.output = nn.Linear(16, 4)

    def forward(self, x):
        halved = functional.max_pool2d(self.first(x).relu(), 2)
        return self.output(functional.max_pool2d(self.second(halved).relu(), 6).flatten(1))


def split(x):
    first, _, last = x.split([2, 3, 2], 1)
    return functional.pad(first * last + first, (0, 0, 1, 2), value=7)


def make_cases():
    torch.manual_seed(0)
    wide, positive = (
        {"x": draw(3, 37, size=3)},
        {"x": (draw(3, 37).abs() + 0.01).bfloat16().float()},
    )
    edges = {"x": torch.tensor([0, -1, 1, math.nan])}
    tied = {"x": halves(4, 1, 9), "y": halves(5, 9)}
    pair = {"x": draw(6, 11, size=3), "y": draw(6, 11)}
    shares = {"x": pair["x"], "y": (pair["y"].softmax(1) * (ids(4, 6, 11) > 0)).bfloat16().float()}
    block = {"x": draw(3, 21, 5)}
    lines = {"x": halves(3, 2500, 2).index_put((torch.tensor(1),) * 3, torch.tensor(math.nan))}
    memory = {"x": draw(2, 7, 5), "y": draw(2, 6), "z": draw(2, 6)}
    compare = [torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge]
    cases = {name: (wide, getattr(torch, name)) for name in ("exp", "tanh", "sigmoid")}
    cases |= {name: ({"x": draw(99, size=30)}, getattr(torch, name)) for name in ("sin", "cos")}
    cases |= {name: (positive, getattr(torch, name)) for name in ("log", "sqrt", "rsqrt")}
    cases |= {f"{name}-edges": (edges, getattr(torch, name)) for name in ("log", "sqrt")}
    cases |= {name: (tied, getattr(torch, name)) for name in ("maximum", "minimum")}
    for name, cell in {"rnn": nn.RNNCell, "gru": nn.GRUCell, "lstm": nn.LSTMCell}.items():
        cases[name] = (memory, type(name, (Recurrent, cell), {})(5, 6))
    return cases | {
        "cube": ({"x": halves(40)}, lambda x: x**3),
        "power": (positive, lambda x: x**-0.7),
        "softplus": (wide, functional.softplus),
        "abs": ({"x": halves(40)}, torch.abs),
        "steps": (
            {"x": halves(40)},
            lambda x: torch.stack([x.sign(), x.floor(), x.ceil(), x.round()], -1),
        ),
        "clamp": ({"x": halves(40)}, lambda x: x.clamp(-0.5, 1)),
        "comparisons": (tied, lambda x, y: torch.stack([it(x, y) for it in compare])),
        "where": (
            {"x": torch.tensor([[math.nan], [2.0]]), "y": draw(9), "ids": ids(3, 2, 9)},
            lambda x, y, ids: torch.where(ids != 0, x, y),
        ),
        "absolute_error": (pair, functional.l1_loss),
        "huber": (pair, functools.partial(functional.huber_loss, reduction="none", delta=0.75)),
        "binary": (
            shares,
            functools.partial(functional.binary_cross_entropy_with_logits, reduction="sum"),
        ),
        "divergence": (
            shares,
            lambda x, y: functional.kl_div(x.log_softmax(1), y.detach(), reduction="batchmean"),
        ),
        "min": ({"x": halves(4, 9)}, lambda x: x.amin(1) + x.amin()),
        "variance": (block, lambda x: x.var(1, keepdim=True)),
        "logsumexp": ({"x": block["x"] * 64}, lambda x: x.logsumexp(-2)),
        "cumsum": (block, lambda x: x.cumsum(1)),
        "argmax": (lines, lambda x: x.argmax(1)),
        "argmin": (lines, lambda x: x.argmin(0, keepdim=True)),
        "topk": (
            {"x": halves(3, 21, 5)},
            lambda x: x.sort(dim=1, descending=True, stable=True)[0][:, :5],
        ),
        "gather": (block | {"ids": ids(21, 3, 40, 5)}, lambda x, ids: x.gather(1, ids)),
        "scatter": (
            block | {"y": draw(3, 9, 5), "ids": block["x"].argsort(1)[:, :9]},
            lambda x, y, ids: x.scatter(1, ids, y),
        ),
        "scatter_add": (
            {"x": draw(2, 700), "y": draw(2, 17000), "ids": ids(700, 2, 17000)},
            lambda x, y, ids: x.scatter_add(-1, ids, y),
        ),
        "split": ({"x": draw(4, 7)}, split),
        "line": (
            {"x": draw(2, 3, 19), "y": draw(4, 3, 3), "z": draw(4)},
            functools.partial(functional.conv1d, stride=2, padding=3, dilation=2),
        ),
        "picture": (
            {"x": draw(2, 4, 9, 8), "y": draw(6, 2, 3, 2), "z": draw(6)},
            functools.partial(functional.conv2d, stride=2, padding=1, groups=2),
        ),
        "max_pool": ({"x": halves(2, 3, 9, 8)}, lambda x: functional.max_pool2d(x, 3, 2, 1)),
        "average_pool": ({"x": draw(2, 3, 20)}, lambda x: functional.avg_pool1d(x, 3, padding=1)),
        "character_gru": ({"x": draw(2, 8), "ids": ids(128, 2, 9)}, CharacterGru()),
        "stroke_classifier": ({"x": draw(3, 1, 12, 12)}, StrokeClassifier()),
    }


CASES = make_cases()


def write_case(folder, name, operands, weights=None):
    stored = {
        key: (it.int() if key == "ids" else it).contiguous().clone() for key, it in operands.items()
    }
    save_file(stored, folder / f"{name}.safetensors")
    if weights:
        save_file({key: it.float() for key, it in weights.items()}, folder / f"{name}.weights")


def run_cases(device, dtype, folder):
    output_of(BIN_DIR / "oracle_library", device, dtype, folder)


def expected_of(name, folder):
    """In f64. It also writes the case."""
    operands, function = CASES[name]
    leaves = {
        key: it if key == "ids" else it.double().requires_grad_() for key, it in operands.items()
    }
    weights = dict(function.double().named_parameters()) if isinstance(function, nn.Module) else {}
    result = function(*leaves.values())
    upstream = draw(*result.shape)
    write_case(folder, name, operands | {"dy": upstream}, weights)
    wanted = {key: it for key, it in (leaves | weights).items() if key != "ids"}
    found = {"result": result}
    if result.requires_grad:
        gradients = torch.autograd.grad(
            result, [*wanted.values()], upstream.double(), allow_unused=True
        )
        found |= {key: it for key, it in zip(wanted, gradients, strict=True) if it is not None}
    return found


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_results_and_gradients(device, dtype, tmp_path):
    if (device, dtype) == ("webgpu", "bf16"):
        pytest.skip("WebGPU cannot compute in bf16")
    # In bf16 the examples would pool other elements, and their embeddings are in f32.
    names = [
        it for it in CASES if dtype == "f32" or it not in ("character_gru", "stroke_classifier")
    ]
    expected = {name: expected_of(name, tmp_path) for name in names}
    run_cases(device, dtype, tmp_path)
    assert {it.stem: it.read_text() for it in tmp_path.glob("*.error")} == {}
    # Some dozens of roundings in f32, and a few in bf16, at the size of the largest value.
    share = 32 * 2**-24 if dtype == "f32" else 4 * 2**-8
    for name, tensors in expected.items():
        results = load_file(tmp_path / f"{name}.results")
        assert results.keys() == tensors.keys(), name
        for key, it in tensors.items():
            exact = it.detach().double()
            allowed = share * float(exact.nan_to_num(0, 0, 0).abs().max())
            torch.testing.assert_close(
                results[key].double(),
                exact,
                rtol=0,
                atol=allowed,
                equal_nan=True,
                msg=f"{name}: {key}",
            )


def test_an_id_outside_the_line_shows(device, tmp_path):
    operands = {"x": draw(2, 3), "y": draw(2, 2), "ids": torch.tensor([[1, 3], [0, 2]])}
    write_case(tmp_path, "gather", operands | {"dy": draw(2, 2)})
    write_case(tmp_path, "scatter", operands | {"dy": draw(2, 3)})
    run_cases(device, "f32", tmp_path)
    for name, place in [("gather", [0, 1]), ("scatter", [0, 0])]:
        assert load_file(tmp_path / f"{name}.results")["result"].isnan().nonzero().tolist() == [
            place
        ]


def test_what_does_not_fit_is_named(tmp_path):
    operands, layer = CASES["gru"]
    weights = layer.state_dict()
    refused = {
        "gru-missing": (operands, {"weight_ih": weights["weight_ih"]}, "lacks weight_hh"),
        "gru-extra": (operands, weights | {"more": draw(1)}, "has more, which the module lacks"),
        "gru-shape": (
            operands,
            weights | {"bias_hh": draw(3)},
            "is F32 [3], and the module's is F32 [18]",
        ),
        "gather": ({"x": draw(2, 3), "ids": ids(3, 4, 3)}, None, "ids of [4, 3] do not fit"),
        "topk": ({"x": draw(2, 3)}, None, "cannot take 5 from dimension 1 of [2, 3]"),
        "picture": (
            {"x": draw(1, 3, 5, 5), "y": draw(4, 2, 3, 3)},
            None,
            "in 2 groups does not fit",
        ),
        "line": ({"x": draw(1, 1, 2), "y": draw(1, 1, 9)}, None, "a window of 17 is larger"),
    }
    for name, (given, parameters, _) in refused.items():
        write_case(tmp_path, name, given, parameters)
    run_cases("cpu", "f32", tmp_path)
    for name, (*_, words) in refused.items():
        assert words in (tmp_path / f"{name}.error").read_text()
