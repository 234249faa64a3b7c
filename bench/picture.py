"""Times the first token after a picture, beside another server, at Qwen3.5 9B's shape."""

import argparse
import base64
import copy
import io
import json
import statistics
import time
import urllib.request
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from PIL import Image
from serving import ingot_port
from shapes import CONFIGS
from support import print_table
from tokenizers import ByteLevelBPETokenizer

EDGE, WARM_UPS, REPEATS = 1024, 3, 15
TOWER = {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16}
TOWER |= {"patch_size": 16, "num_position_embeddings": 2304}
MARKS = {
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
}
TEMPLATE = (
    "{% for message in messages %}{% if message['content'] is string %}{{ message['content'] }}"
    "{% else %}{% for content in message['content'] %}{% if content['type'] == 'text' %}"
    "{{ content['text'] }}{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}"
    "{% endfor %}{% endif %}{% endfor %}"
)


def write_settings(folder: Path) -> None:
    """All but the weights, which is enough for a server that draws its own."""
    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator([], special_tokens=["<|endoftext|>", *MARKS.values()])
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=learner._tokenizer, eos_token="<|endoftext|>", extra_special_tokens=MARKS
    )
    sizes = {"patch_size": 16, "size": {"shortest_edge": 1 << 16, "longest_edge": 2 * EDGE**2}}
    pictures, films = hf.Qwen2VLImageProcessor(**sizes), hf.Qwen3VLVideoProcessor()
    hf.Qwen3VLProcessor(pictures, tokenizer, films, TEMPLATE).save_pretrained(folder)

    text = copy.deepcopy(CONFIGS["qwen3.5-9b"])
    text["rope_parameters"] |= {"mrope_section": [11, 11, 10], "mrope_interleaved": True}
    hf.Qwen3_5Config(
        text_config=text,
        vision_config=TOWER | {"out_hidden_size": text["hidden_size"]},
        architectures=["Qwen3_5ForConditionalGeneration"],
        dtype="bfloat16",
        **{f"{name}_id": tokenizer.vocab[token] for name, token in MARKS.items()},
    ).save_pretrained(folder)


def write_weights(folder: Path) -> None:
    with torch.device("cuda"):
        model = hf.AutoModelForImageTextToText.from_config(
            hf.AutoConfig.from_pretrained(folder), dtype=torch.bfloat16
        )
    model.save_pretrained(folder, max_shard_size="2GB")
    del model
    torch.cuda.empty_cache()


def first_token(port: int, seed: int) -> tuple[float, int]:
    """The seconds, and the prompt's tokens. Each seed gives another JPEG, which no cache has."""
    coarse = np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize((EDGE, EDGE)).save(file, "JPEG", quality=90)
    url = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]
    body = {"messages": [{"role": "user", "content": parts}], "max_tokens": 1, "temperature": 0}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    start = time.perf_counter()
    with urllib.request.urlopen(request) as reply:
        usage = json.load(reply)["usage"]
    return time.perf_counter() - start, usage["prompt_tokens"]


def row_of(name: str, port: int) -> list[str]:
    times, counts = zip(*(first_token(port, it) for it in range(WARM_UPS + REPEATS)), strict=True)
    return [name, str(counts[-1]), f"{1e3 * statistics.median(times[WARM_UPS:]):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to Ingot.")
    parser.add_argument("folder", type=Path, help="gets the model, unless it exists")
    parser.add_argument("--port", type=int, help="on loopback, of a server that has that model")
    options, flags = parser.parse_known_args()
    if not options.folder.exists():
        write_settings(options.folder)
        write_weights(options.folder)
    with ingot_port(options.folder, "--context", 4096, "--sequences", 4, *flags) as port:
        rows = [row_of("Ingot", port)]
    if options.port:
        rows.append(row_of("other", options.port))
    print_table(["", "prompt tokens", "first token, ms"], rows)


if __name__ == "__main__":
    main()
