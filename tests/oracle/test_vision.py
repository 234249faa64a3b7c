"""Pictures and sounds in prompts, against transformers from the file onwards."""

import base64
import functools
import json
import random
import shutil

import gguf
import numpy as np
import openai
import pytest
import soundfile
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from PIL import Image, ImageDraw
from safetensors.torch import load_file
from serving import serve
from sighted import COLOURS, FAMILIES, MARKS, SHAPES, photo, save_sighted
from support import ROOT, error_of, run, run_json
from test_families import assert_close

QUESTION = "What is this?"


@pytest.fixture(scope="module")
def sighted(tmp_path_factory):
    @functools.cache
    def make(family):
        folder = tmp_path_factory.mktemp(family)
        return folder, *save_sighted(family, folder)

    return make


def save_photos(folder, *sizes):
    paths = [folder / f"{width}x{height}.png" for width, height in sizes]
    for path, size in zip(paths, sizes, strict=True):
        photo(*size).save(path)
    return paths


def inputs_of(processor, text, paths):
    pictures = [[Image.open(path) for path in paths]]
    return processor(text=[text], images=pictures, return_tensors="pt")


def logits_of(folder, prompt, paths, device, *flags):
    out = paths[0].with_name("logits.npy")
    kinds = [("--audio" if path.suffix == ".flac" else "--image", path) for path in paths]
    line = ["-p", prompt, *sum(kinds, ()), "--out", out, "--device", device, "--dtype", "f32"]
    return run_json("logits", folder, *line, *flags)["ids"], np.load(out)


def data_url(path):
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def question_about(*paths):
    parts = [{"type": "image_url", "image_url": {"url": data_url(path)}} for path in paths]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": QUESTION}]}]


def rendered(processor, picture_count, *answers):
    parts = [{"type": "image"}] * picture_count + [{"type": "text", "text": QUESTION}]
    messages = [{"role": "user", "content": parts}]
    messages += [{"role": "assistant", "content": answer} for answer in answers]
    return processor.apply_chat_template(messages, add_generation_prompt=not answers)


def greedy_text(model, processor, paths, count):
    inputs = inputs_of(processor, rendered(processor, len(paths)), paths)
    ids = model.generate(**inputs, max_new_tokens=count, do_sample=False)
    return processor.decode(ids[0, inputs.input_ids.shape[1] :]).removesuffix("<|close|>")


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_for_several_sizes_and_two_pictures(sighted, family, device, tmp_path):
    folder, model, processor = sighted(family)
    cases = [[(20, 27), (211, 97)], [(64, 64)], [(45, 300)]]
    for sizes in cases if device == "cpu" else cases[:1]:
        paths = save_photos(tmp_path, *sizes)
        prompt = "Look " + " and ".join([MARKS[family]] * len(paths)) + QUESTION
        inputs = inputs_of(processor, prompt, paths)
        ids, logits = logits_of(folder, prompt, paths, device)
        assert ids == inputs.input_ids[0].tolist()
        with torch.no_grad():
            assert_close(logits, model(**inputs).logits[0].numpy(), str(sizes))


def test_gemma4_hears(sighted, device, tmp_path):
    folder, model, processor = sighted("gemma4")
    path = shutil.copyfile(ROOT / "tests/fixtures/speech.flac", tmp_path / "speech.flac")
    prompt = "<|audio|>" + QUESTION
    samples = soundfile.read(path, dtype="float32")[0]
    inputs = processor(text=[prompt], audio=[samples], return_tensors="pt")
    ids, logits = logits_of(folder, prompt, [path], device)
    assert ids == inputs.input_ids[0].tolist()
    with torch.no_grad():
        assert_close(logits, model(**inputs).logits[0].numpy())


def write_mmproj(model, path):
    """Qwen3.5's tower, under the names that the `gguf` package gives its tensors."""
    tower = model.config.vision_config
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.QWEN3VL)
    writer.add_vision_embedding_length(tower.hidden_size)
    writer.add_vision_feed_forward_length(tower.intermediate_size)
    writer.add_vision_block_count(tower.depth)
    writer.add_vision_head_count(tower.num_heads)
    writer.add_vision_patch_size(tower.patch_size)
    writer.add_vision_min_pixels(32 * 32)
    writer.add_vision_max_pixels(96 * 96)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, tower.depth)
    own = {"merger.norm": "v.post_ln", "merger.linear_fc1": "mm.0", "merger.linear_fc2": "mm.2"}
    for name, tensor in model.model.visual.state_dict().items():
        module, kind = name.rsplit(".", 1)
        stored = f"{own.get(module) or names.get_name('visual.' + module)}.{kind}"
        if tensor.dim() == 5:
            writer.add_tensor(stored + ".1", tensor[:, :, 1].contiguous().numpy())
            tensor = tensor[:, :, 0]
        writer.add_tensor(stored, tensor.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_a_gguf_model_finds_its_mmproj(sighted, tmp_path):
    folder, model, _ = sighted("qwen3_5")
    paths = save_photos(tmp_path, (70, 50))
    path = tmp_path / "model.gguf"
    run("convert", folder, path, "--type", "f32")
    asked = ["run", path, "--image", paths[0], "-p", QUESTION, "--device", "cpu"]
    assert "without its mmproj file" in error_of(*asked)
    write_mmproj(model, tmp_path / "mmproj-F32.gguf")
    expected = logits_of(folder, QUESTION, paths, "cpu")[1]
    assert_close(logits_of(path, QUESTION, paths, "cpu")[1], expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_adapter_gets_the_gradients_of_peft(sighted, family, tmp_path):
    folder, model, processor = sighted(family)
    paths = save_photos(tmp_path, (40, 70), (33, 33))
    targets = r".*language_model.*\.(q_proj|v_proj|down_proj|w2)"
    settings = LoraConfig(r=4, target_modules=targets, init_lora_weights=False)
    adapted = get_peft_model(type(model).from_pretrained(folder), settings)
    adapted.save_pretrained(tmp_path / "start", save_embedding_layers=False)
    inputs = inputs_of(processor, rendered(processor, 2, "red bar"), paths)
    labels = inputs.input_ids.clone()
    labels[:, : inputs_of(processor, rendered(processor, 2), paths).input_ids.shape[1]] = -100
    adapted(**inputs, labels=labels).loss.backward()
    gradients = {name: it.grad for name, it in adapted.named_parameters() if it.requires_grad}

    messages = [*question_about(*paths), {"role": "assistant", "content": "red bar"}]
    (tmp_path / "data.jsonl").write_text((json.dumps({"messages": messages}) + "\n") * 3)
    step = ["--optimizer", "sgd", "--lr", 1, "--clip", 0, "--weight-decay", 0, "--steps", 1]
    step += ["--schedule", "constant", "--warmup", 0, "--device", "cpu"]
    files = ["--adapter", tmp_path / "start", "--data", tmp_path / "data.jsonl"]
    run("train", "--from", folder, *files, *step, "--out", tmp_path / "end")
    start, end = (load_file(tmp_path / it / "adapter_model.safetensors") for it in ("start", "end"))
    expected = get_peft_model_state_dict(adapted, gradients, save_embedding_layers=False)
    assert len(end) == len(expected)
    for name, gradient in expected.items():
        # Qwen3.5's adapters have the names of its class for text alone.
        saved = name.replace("language_model.", "") if family == "qwen3_5" else name
        assert_close((start[name] - end[saved]).numpy(), gradient.numpy(), name)


@pytest.mark.parametrize("family", FAMILIES)
def test_replies_are_those_of_transformers_with_the_prefix_cache(sighted, family, device, tmp_path):
    folder, model, processor = sighted(family)
    first, second = save_photos(tmp_path, (96, 96), (97, 96))
    with serve(folder, device=device) as served:
        ask = functools.partial(
            served.client().chat.completions.create, model=served.name, temperature=0, max_tokens=8
        )
        cached = []
        for paths in ([first, first], [second, first], [first, first]):
            reply = ask(messages=question_about(*paths))
            assert reply.choices[0].message.content == greedy_text(model, processor, paths, 8)
            cached.append(reply.usage.prompt_tokens_details.cached_tokens)
    assert cached[:2] == [0, 0]
    # A recurrence's state is kept only at some places.
    assert cached[2] > 0 or family in ("qwen3_5", "lfm2_vl")


def test_every_protocol_takes_pictures_and_fetches_none(sighted, tmp_path):
    folder, model, processor = sighted("qwen3_vl")
    paths = save_photos(tmp_path, (50, 40))
    url, expected = data_url(paths[0]), greedy_text(model, processor, paths, 16)
    with serve(folder) as served:
        common = {"model": served.name, "temperature": 0}
        parts = [{"type": "input_image", "image_url": url}]
        parts.append({"type": "input_text", "text": QUESTION})
        asked = [{"role": "user", "content": parts}]
        reply = served.client().responses.create(input=asked, max_output_tokens=16, **common)
        assert reply.output_text == expected
        source = {"type": "base64", "media_type": "image/png", "data": url.split(",")[1]}
        asked[0]["content"] = [{"type": "image", "source": source}]
        asked[0]["content"].append({"type": "text", "text": QUESTION})
        body = json.dumps({"messages": asked, "max_tokens": 16, **common}).encode()
        assert served.send("/v1/messages", body)[1]["content"][0]["text"] == expected

        chat = functools.partial(served.client().chat.completions.create, max_tokens=1, **common)
        for place in (f"{served.url}/health", paths[0].as_uri(), str(paths[0])):
            asked[0]["content"] = [{"type": "image_url", "image_url": {"url": place}}]
            with pytest.raises(openai.BadRequestError, match="fetches nothing"):
                chat(messages=asked)
        # A placeholder that a user types stays text.
        typed = question_about(*paths)
        count = chat(messages=typed).usage.prompt_tokens
        typed[0]["content"][1]["text"] += "<|image_pad|>"
        assert chat(messages=typed).usage.prompt_tokens > count + 5


def draw(path, colour, shape, dice):
    picture = Image.new("RGB", (48, 48), tuple(dice.randint(235, 255) for _ in range(3)))
    side = dice.randint(30, 40)
    width, height = side, side if shape == "square" else dice.randint(8, 12)
    left, top = dice.randint(0, 48 - width), dice.randint(0, 48 - height)
    fill = tuple(level + dice.randint(-25, 25) for level in COLOURS[colour])
    ImageDraw.Draw(picture).rectangle((left, top, left + width, top + height), fill)
    picture.save(path)
    return path


def test_lora_learns_to_name_shapes_that_it_has_not_seen(sighted, tmp_path):
    folder = sighted("qwen3_vl")[0]
    dice = random.Random(0)
    kinds = [(colour, shape) for colour in COLOURS for shape in SHAPES]
    with (tmp_path / "data.jsonl").open("w") as data:
        for number, kind in enumerate(kinds * 60):
            messages = [{"role": "user", "content": QUESTION}]
            messages.append({"role": "assistant", "content": " ".join(kind)})
            name = draw(tmp_path / f"{number}.png", *kind, dice).name
            print(json.dumps({"messages": messages, "images": [name]}), file=data)
    settings = ["--lora", 16, "--steps", 400, "--lr", 3e-3, "--batch", 2, "--context", 128]
    files = ["--data", tmp_path / "data.jsonl", "--out", tmp_path / "adapter"]
    run("train", "--from", folder, *files, *settings, "--device", "cpu")

    right = 0
    with serve(folder, "--adapter", tmp_path / "adapter") as served:
        for kind in kinds * 5:
            asked = question_about(draw(tmp_path / "new.png", *kind, dice))
            reply = served.client().chat.completions.create(
                model=served.name, messages=asked, temperature=0, max_tokens=8
            )
            right += reply.choices[0].message.content == " ".join(kind)
    assert right >= 27
