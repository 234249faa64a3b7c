import ast
import re
import signal

import ingot
import ingot.torch as fused
import numpy as np
import pytest
import torch
import torch.nn.functional as plain
from support import DEVICES, ROOT, run_json

SMALL = {"steps": 20, "batch": 4, "context": 16, "device": "cpu"}


def test_training_gives_the_program_s_model(prose, tmp_path):
    records = []
    best = ingot.train(prose, tmp_path / "ours", **SMALL, on_progress=records.append)
    flags = [word for key, value in SMALL.items() for word in (f"--{key}", value)]
    report = run_json("train", "--data", prose, "--out", tmp_path / "program", *flags)
    assert best["validation_loss"] == report["best_val_loss"]
    assert records[-1]["step"] == 20

    ingot.train(prose, tmp_path / "adapter", base=tmp_path / "ours", lora=2, **SMALL)
    assert ingot.load(tmp_path / "ours", adapter=tmp_path / "adapter").generate("a", max_tokens=3)


def test_a_function_gives_the_reward(character_model, tmp_path):
    data = tmp_path / "prompts.jsonl"
    data.write_text('{"prompt": "the ", "wanted": "o"}\n' * 3)
    settings = {"base": character_model, "prompts": 1, "replies": 32, "max_tokens": 1}
    settings |= {"steps": 60, "batch": 32, "learning_rate": 1e-2, "device": "cpu"}
    records = []
    ingot.train(
        data,
        tmp_path / "out",
        reward=lambda record, reply: reply == record["wanted"],
        on_progress=records.append,
        **settings,
    )
    assert records[0]["reward"] < 0.5 < records[-1]["reward"]
    with pytest.raises(KeyError, match="typo"):
        ingot.train(data, tmp_path / "no", reward=lambda record, _: record["typo"], **settings)


def test_ctrl_c_saves_a_checkpoint(prose, tmp_path):
    # A shell has its background jobs ignore the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        ingot.train(
            prose, tmp_path, **SMALL, on_progress=lambda _: signal.raise_signal(signal.SIGINT)
        )
    assert (tmp_path / "checkpoint.ingot").exists()
    assert ingot.train(prose, tmp_path, **SMALL, resume=True)["step"] == 20


def test_generating_gives_the_program_s_text(character_model, device):
    model = ingot.load(character_model, device=device, dtype="f32")
    flags = ["-p", "the", "-n", 10, "--temperature", 0, "--device", "cpu"]
    expected = run_json("run", character_model, *flags)["text"]
    with pytest.raises(ZeroDivisionError):
        model.generate("the", on_text=lambda _: 1 / 0)
    pieces = []
    assert model.generate("the", max_tokens=10, temperature=0, on_text=pieces.append) == expected
    assert "".join(pieces) == expected
    assert model.decode(model.encode("the work")) == "the work"
    with pytest.raises(ingot.Error, match="no chat template"):
        model.generate([{"role": "user", "content": "the"}])


def test_numpy_s_own_memory_is_written():
    whole = np.random.default_rng(0).normal(size=(5, 40)).astype(np.float32)
    expected = whole.copy()
    expected[:, 3:34] = torch.from_numpy(whole[:, 3:34]).double().softmax(-1)
    ingot.rows.softmax(whole[:, 3:34], whole[:, 3:34])
    np.testing.assert_allclose(whole, expected, rtol=1e-5)

    with pytest.raises(ingot.Error, match="float32"):
        ingot.rows.softmax(whole.astype(np.float64), whole)
    with pytest.raises(ingot.Error):
        ingot.rows.softmax(whole[::-1], whole)
    whole.flags.writeable = False
    with pytest.raises(TypeError):
        ingot.rows.softmax(whole, whole)


def masked(x):
    return torch.arange(x.shape[-1], device=x.device) % 3 > 0


def targets(x):
    return torch.tensor([[1, -100, 5], [0, 2, 36]], device=x.device)


PAIRS = {
    "softmax": (
        lambda x, w, b: fused.softmax(x, scale=0.5, mask=masked(x)),
        lambda x, w, b: (x / 2).masked_fill(~masked(x), -torch.inf).softmax(-1),
    ),
    "log_softmax": (lambda x, w, b: fused.log_softmax(x), lambda x, w, b: x.log_softmax(-1)),
    "cross_entropy": (
        lambda x, w, b: fused.cross_entropy(x, targets(x), label_smoothing=0.1),
        lambda x, w, b: plain.cross_entropy(x.mT, targets(x), label_smoothing=0.1),
    ),
    "layer_norm": (fused.layer_norm, lambda x, w, b: plain.layer_norm(x, w.shape, w, b)),
    "rms_norm": (
        lambda x, w, b: fused.rms_norm(x, w),
        lambda x, w, b: plain.rms_norm(x, w.shape, w, 1e-6),
    ),
}


@pytest.mark.parametrize("place", [it for it in DEVICES if it in ("cpu", "cuda")])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", PAIRS)
def test_values_and_gradients_match_pytorch_in_f64(name, dtype, place):
    def results(function, computed_in):
        torch.manual_seed(0)
        inputs = [torch.randn(shape).to(dtype) for shape in [(2, 3, 37), 37, 37]]
        inputs = [x.to(place, computed_in).requires_grad_() for x in inputs]
        y = function(*inputs)
        y.backward(torch.randn(y.shape).to(dtype).to(y))
        return [y, *(x.grad for x in inputs if x.grad is not None)]

    ours, theirs = PAIRS[name]
    for own, exact in zip(results(ours, dtype), results(theirs, torch.float64), strict=True):
        assert (own - exact).abs().max() <= 4 * torch.finfo(dtype).eps * exact.abs().max()


def test_the_stubs_have_the_module_s_parameters_and_defaults():
    def parameters(source):
        functions = [it for it in ast.walk(ast.parse(source)) if isinstance(it, ast.FunctionDef)]
        return {
            it.name: (
                [argument.arg for argument in it.args.args + it.args.kwonlyargs],
                [default and ast.literal_eval(default) for default in it.args.kw_defaults],
            )
            for it in functions
            if not it.decorator_list and not it.name.startswith("_")
        }

    members = [
        *vars(ingot._native).values(),
        *vars(ingot.Model).values(),
        *vars(ingot.Embedder).values(),
    ]
    bound = [it.__doc__ for it in members if hasattr(it, "__nb_signature__")]
    # nanobind starts each docstring with the signature.
    unbracketed = [re.sub(r"\[.*?\]", "", it) for it in bound]
    unannotated = [re.sub(r": [^=,)]*| ->.*", "", it) for it in unbracketed]
    expected = parameters("\n".join(f"def {it}: ..." for it in unannotated))
    assert parameters((ROOT / "python/ingot/_native.pyi").read_text()) == expected
