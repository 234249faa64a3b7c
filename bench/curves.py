"""Trains GPT-2 124M in bf16 with Ingot and with PyTorch, from the same weights on the same rows.

PyTorch runs twice, with two attention kernels. How far those part is the noise of bf16.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import torch
from support import BIN_DIR, print_table
from tokenizers import ByteLevelBPETokenizer
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import GPT2Config, GPT2LMHeadModel

# As in losses.cpp.
ROWS, PEAK_RATE, WARM_UP_STEPS = 32, 3e-4, 50
CONFIG = GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)


def draw_rows(text: Path, step_count: int) -> torch.Tensor:
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train([str(text)], vocab_size=CONFIG.vocab_size, show_progress=False)
    lines = tokenizer.encode_batch(text.read_text().splitlines(keepends=True))
    ids = torch.tensor([token for line in lines for token in line.ids], dtype=torch.int32)
    windows = ids.unfold(0, CONFIG.n_positions + 1, 1)
    return windows[torch.randint(len(windows), (step_count, ROWS))]


def torch_losses(folder: Path, batches: torch.Tensor, kernel: SDPBackend) -> torch.Tensor:
    """With the settings that StepOptions defaults to."""
    model = GPT2LMHeadModel.from_pretrained(folder / "model").cuda()
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    losses = []
    for step, rows in enumerate(batches.cuda().long(), 1):
        with torch.autocast("cuda", torch.bfloat16), sdpa_kernel(kernel):
            logits = model(rows[:, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = PEAK_RATE * min(step / WARM_UP_STEPS, 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return torch.stack(losses).cpu()


def ingot_losses(folder: Path, device: str) -> torch.Tensor:
    output = subprocess.check_output([BIN_DIR / "bench_losses", folder, device], text=True)
    return torch.tensor([float(line) for line in output.split()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--devices", default="cuda,vulkan", help="Ingot's, separated by commas")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--json", type=Path, help="a file for every step's loss")
    options = parser.parse_args()

    torch.manual_seed(0)
    batches = draw_rows(options.text, options.steps)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        GPT2LMHeadModel(CONFIG).save_pretrained(folder / "model")
        batches.numpy().tofile(folder / "rows.bin")
        curves = {
            "PyTorch, flash attention": torch_losses(folder, batches, SDPBackend.FLASH_ATTENTION),
            "PyTorch, cuDNN attention": torch_losses(folder, batches, SDPBackend.CUDNN_ATTENTION),
        }
        for device in options.devices.split(","):
            curves[f"Ingot, {device}"] = ingot_losses(folder, device)

    if options.json:
        options.json.write_text(json.dumps({key: it.tolist() for key, it in curves.items()}))
    first = next(iter(curves.values()))
    shown = sorted({1, options.steps // 4, options.steps // 2, options.steps} - {0})
    print_table(
        ["", *(f"step {step}" for step in shown), "mean gap", "largest gap"],
        [
            [
                label,
                *(f"{curve[step - 1]:.4f}" for step in shown),
                f"{(curve - first).abs().mean():.4f}",
                f"{(curve - first).abs().max():.4f}",
            ]
            for label, curve in curves.items()
        ],
    )


if __name__ == "__main__":
    main()
