"""Encoders and embedding decoders, against sentence-transformers."""

import functools
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)
from serving import serve
from support import ROOT, error_of, largest_difference, run, run_json
from tokenizers import BertWordPieceTokenizer, processors
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedTokenizerFast

from families import MIXED, SHAPE

PROSE = (ROOT / "LICENSE").read_text()
TEXTS = [
    "The cat sat on the mat.",
    "a",
    "  Crème BRÛLÉE, naïve ﬁnance… ½ price!\tUnaffable\u200b?",
    "東京は日本の首都です。 Привет, мир! 🙂",
    " ".join(PROSE.split()[:40]),
]
ENCODER = {**SHAPE, "pad_token_id": 0, "vocab_size": 300}
del ENCODER["num_key_value_heads"]
SMALL = {
    "bert": (ENCODER, "cls"),
    "xlm-roberta": (ENCODER, "mean"),
    "modernbert": (
        {**ENCODER, "num_hidden_layers": 4, "local_attention": 8}
        | {"cls_token_id": None, "sep_token_id": None},
        "mean",
    ),
    "qwen3": ({**ENCODER, "num_key_value_heads": 2, "head_dim": 32}, "lasttoken"),
    "gemma3_text": ({**ENCODER, **MIXED["gemma3"][1], "use_bidirectional_attention": True}, "mean"),
}


def save_embedder(family, base, folder):
    """With a dense layer, prompts and a length of its own. Returns the peer."""
    settings, pooling = SMALL[family]
    learner = BertWordPieceTokenizer()
    learner.train_from_iterator([PROSE], vocab_size=300, show_progress=False)
    learner._tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = {"model_input_names": ["input_ids", "attention_mask"], "pad_token": "[PAD]"}
    PreTrainedTokenizerFast(tokenizer_object=learner._tokenizer, **names).save_pretrained(base)
    torch.manual_seed(0)
    model = AutoModel.from_config(AutoConfig.for_model(family, **settings))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter) * (parameter.dim() == 1)
    model.save_pretrained(base)
    modules = [Transformer(str(base), max_seq_length=48), Pooling(64, pooling)]
    modules += [Dense(64, 40), Normalize()]
    peer = SentenceTransformer(modules=modules, prompts={"query": "find: "}, device="cpu")
    peer.save(str(folder), create_model_card=False)
    return peer


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    @functools.cache
    def save(family):
        base, folder = (tmp_path_factory.mktemp(family) for _ in range(2))
        return folder, save_embedder(family, base, folder)

    return save


def downloaded(name):
    return snapshot_download(name, allow_patterns=["*.json", "model.safetensors", "*.txt"])


def vectors_of(model, texts, folder, device="cpu", *flags):
    path, out = folder / "texts.jsonl", folder / "vectors.npy"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    run("embed", model, "--file", path, "--out", out, "--device", device, "--dtype", "f32", *flags)
    return np.load(out)


@pytest.mark.parametrize("family", SMALL)
def test_random_models(small, family, device, tmp_path):
    folder, peer = small(family)
    assert (
        largest_difference(vectors_of(folder, TEXTS, tmp_path, device), peer.encode(TEXTS)) < 1e-5
    )
    queries = vectors_of(folder, TEXTS, tmp_path, device, "--prompt-name", "query")
    assert largest_difference(queries, peer.encode(TEXTS, prompt_name="query")) < 1e-5


REAL = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
]


@pytest.mark.hub
@pytest.mark.parametrize("name", REAL)
def test_real_weights(name, device, tmp_path):
    folder = downloaded(name)
    texts = [*TEXTS, PROSE] if device == "cpu" else TEXTS
    expected = SentenceTransformer(folder, device="cpu").encode(texts)
    assert largest_difference(vectors_of(folder, texts, tmp_path, device), expected) < 1e-4


@pytest.mark.hub
@pytest.mark.parametrize("name", REAL[:2])
def test_wordpiece_and_unigram_on_random_text(name, tmp_path):
    dice = random.Random(0)
    scripts = [(32, 127), (32, 127), (160, 0x370), (0x400, 0x700), (0x2000, 0x2200)]
    scripts += [(0x3040, 0x3100), (0x4E00, 0x4F00), (0xAC00, 0xAD00), (0xFF01, 0xFF5F)]
    words = [
        "".join(chr(dice.randrange(*script)) for _ in range(dice.randint(1, 7)))
        for script in dice.choices(scripts, k=2000)
    ]
    text = "".join(word + dice.choice(["", " ", " ", "  ", "\n"]) for word in words)
    (tmp_path / "text").write_text(text)
    ids = run_json("tokenize", downloaded(name), "--file", tmp_path / "text")["ids"]
    assert ids == AutoTokenizer.from_pretrained(downloaded(name)).encode(text)


@pytest.mark.hub
def test_a_cross_encoder_scores_and_ranks(device, tmp_path):
    folder, query = downloaded("cross-encoder/ms-marco-MiniLM-L6-v2"), "Where did the cat sit?"
    expected = CrossEncoder(folder, device="cpu").predict([(query, text) for text in TEXTS])
    scores = vectors_of(folder, TEXTS, tmp_path, device, "--query", query)[:, 0]
    assert largest_difference(scores, expected) < 1e-4
    with serve(folder, device=device) as served:
        body = json.dumps({"query": query, "documents": TEXTS, "top_n": 3}).encode()
        results = served.send("/v1/rerank", body)[1]["results"]
    assert [it["index"] for it in results] == np.argsort(-expected)[:3].tolist()


def test_clients_share_passes_and_get_their_own_vectors(small):
    folder, peer = small("bert")
    texts = [line for line in PROSE.splitlines() if line.strip()][:48]
    with serve(folder) as served, ThreadPoolExecutor(16) as pool:
        ask = functools.partial(served.client().embeddings.create, model=served.name)
        replies = pool.map(lambda text: ask(input=text, dimensions=10), texts)
        actual = np.array([reply.data[0].embedding for reply in replies])
        body = json.dumps({"query": texts[0], "documents": texts[1:]}).encode()
        results = served.send("/v1/rerank", body)[1]["results"]
        status, refusal = served.send("/v1/completions", b'{"prompt": "a"}')
    expected = peer.encode(texts, truncate_dim=10, normalize_embeddings=True)
    assert largest_difference(actual, expected) < 1e-5
    cosines = peer.encode(texts[1:]) @ peer.encode(texts[0], prompt_name="query")
    assert all(abs(it["relevance_score"] - cosines[it["index"]]) < 1e-5 for it in results)
    assert (status, "encoder" in refusal["error"]["message"]) == (400, True)


def test_an_encoder_does_not_generate(small):
    assert "encoder" in error_of("run", small("bert")[0], "-p", "a", "--device", "cpu")


def test_contrastive_training_brings_pairs_together(small, tmp_path):
    folder, peer = small("modernbert")
    words = sorted({word for word in PROSE.lower().split() if word.isalpha()})[:32]
    anchors, positives = words[:16], words[16:]
    pairs = [{"anchor": a, "positive": b} for a, b in zip(anchors, positives, strict=True)]
    data = tmp_path / "pairs.jsonl"
    data.write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    settings = ["--steps", 150, "--lr", 1e-3, "--batch", 16, "--device", "cpu"]
    files = ["--data", data, "--val-data", data, "--out", tmp_path / "tuned"]
    run("train", "--from", folder, "--objective", "contrastive", *files, *settings)

    def found_by(model):
        cosines = model.encode(anchors, prompt_name="query") @ model.encode(positives).T
        return (cosines.argmax(1) == np.arange(16)).sum()

    tuned = SentenceTransformer(str(tmp_path / "tuned"), device="cpu")
    assert found_by(peer) < 6
    assert found_by(tuned) == 16
    ours = vectors_of(tmp_path / "tuned", TEXTS, tmp_path)
    assert largest_difference(ours, tuned.encode(TEXTS)) < 1e-5
