"""Unsloth's side of beside_unsloth.py."""

import argparse

from peer_process import time_when_asked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("bits", type=int, choices=[4, 16])
    for name in ("rank", "batch", "context"):
        parser.add_argument(name, type=int)
    parser.add_argument("targets", help="separated by commas")
    parser.add_argument("--recompute", action="store_true")
    options = parser.parse_args()

    # It patches the others as they are imported.
    from unsloth import FastLanguageModel

    # isort: split
    import torch
    from torch_timing import median_seconds

    model, _ = FastLanguageModel.from_pretrained(
        options.folder,
        max_seq_length=options.context,
        dtype=torch.bfloat16,
        load_in_4bit=options.bits == 4,
        use_gradient_checkpointing=options.recompute and "unsloth",
    )
    model = FastLanguageModel.get_peft_model(
        model,
        r=options.rank,
        lora_alpha=2 * options.rank,
        target_modules=options.targets.split(","),
        use_gradient_checkpointing=options.recompute and "unsloth",
    )
    FastLanguageModel.for_training(model, use_gradient_checkpointing=options.recompute)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-4, fused=True)
    ids = torch.randint(model.config.vocab_size, (options.batch, options.context), device="cuda")

    def step(rows: torch.Tensor = ids) -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(input_ids=rows, labels=rows, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    def measure() -> dict[str, float]:
        torch.cuda.reset_peak_memory_stats()
        return {
            "tokens_per_second": ids.numel() / median_seconds(step, "cuda", group_count=5),
            "memory_bytes": torch.cuda.max_memory_allocated(),
            "trained": sum(parameter.numel() for parameter in trained),
        }

    for _ in range(2):
        step(ids[:2])
    torch.cuda.empty_cache()
    time_when_asked(measure)


if __name__ == "__main__":
    main()
