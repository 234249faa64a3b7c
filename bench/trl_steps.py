"""TRL's side of beside_trl.py, with vLLM in the same process."""

import argparse
import itertools
import statistics
import tempfile
import time
from functools import partial

import datasets
import peft
import torch
import transformers
import trl
from peer_process import time_when_asked
from trl.generation import vllm_generation

WARM_UP_STEPS, TIMED_STEPS = 2, 4


def reward(completions: list[str], **_: object) -> list[float]:
    return [float(ord(text[0]) % 2) if text else 0.0 for text in completions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("data")
    for name in ("rank", "prompts", "replies", "max_tokens", "batch"):
        parser.add_argument(name, type=int)
    parser.add_argument("--alone", action="store_true", help="generate with transformers")
    options = parser.parse_args()

    # Otherwise it measures the free memory, and fails if another process takes some meanwhile.
    vllm_generation.LLM = partial(vllm_generation.LLM, kv_cache_memory_bytes=8 << 30)
    with tempfile.TemporaryDirectory() as temporary:
        settings = trl.GRPOConfig(
            output_dir=temporary,
            per_device_train_batch_size=options.batch,
            gradient_accumulation_steps=options.prompts * options.replies // options.batch,
            num_generations=options.replies,
            max_completion_length=options.max_tokens,
            max_steps=WARM_UP_STEPS + TIMED_STEPS,
            use_vllm=not options.alone,
            vllm_mode="colocate",
            vllm_max_model_length=2 * options.max_tokens,
            vllm_gpu_memory_utilization=0.1,
            # Each of these would cost another pass.
            gradient_checkpointing=False,
            vllm_importance_sampling_correction=False,
            use_liger_kernel=True,
            model_init_kwargs={"dtype": torch.bfloat16},
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = trl.GRPOTrainer(
            options.folder,
            reward,
            settings,
            datasets.Dataset.from_json(options.data, cache_dir=temporary),
            peft_config=peft.LoraConfig(
                r=options.rank, lora_alpha=2 * options.rank, target_modules="all-linear"
            ),
        )
        ends: list[float] = []

        class Clock(transformers.TrainerCallback):
            def on_step_end(self, *_: object, **__: object) -> None:
                torch.cuda.synchronize()
                ends.append(time.perf_counter())

        def measure() -> float:
            ends.clear()
            trainer.train()
            return statistics.median(
                b - a for a, b in itertools.pairwise(ends[WARM_UP_STEPS - 1 :])
            )

        trainer.add_callback(Clock())
        measure()
        torch.cuda.empty_cache()
        time_when_asked(measure)


if __name__ == "__main__":
    main()
