"""Drives oracle_text, and makes a tokenizer of each style."""

import functools
import json
import random
import subprocess
from pathlib import Path
from typing import Any

from support import BIN_DIR, ROOT
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters
from tokenizers.models import BPE

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTIONS + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES
)
FAMILIES = [
    "llama2",
    "mistral",
    "llama3",
    "tekken",
    "qwen2",
    "smollm",
    "granite",
    "qwen35",
    "gemma",
]

PLAIN_PIECES = [
    *["the", " the", " Work", " License", "You", "'s", "'LL", "copyRight", "and/or", "-", "?!"],
    *["7", "2004", "1234567890" * 3, ".", ",", ".\n", "\n", "\n" * 7, "\r\n", "\t", " ", " " * 9],
    *["naïve", "Straße", "語", "一二三", "🙂", "٣", "½", " мир", "<s>", "</s>", "<call>", "<"],
]
AWKWARD_PIECES = [
    *["e\u0301", "\u212b", "\u1112\u1161\u11ab", "\ufb01", "\u0130", "\u180e", "\u00a0", "\u3000"],
    *["▁", "\x00", "\x04", "<0x41>", "_", "<left>", "<right>", "alone", "Folded", "zebra"],
]


class RefusedError(Exception):
    pass


@functools.cache
def driver() -> subprocess.Popen[bytes]:
    """It ends with its input, when the tests do."""
    return subprocess.Popen(BIN_DIR / "oracle_text", stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(action: str, **request: object) -> Any:
    process = driver()
    assert process.stdin
    assert process.stdout
    process.stdin.write(json.dumps({"action": action, **request}, default=str).encode() + b"\n")
    process.stdin.flush()
    reply = json.loads(process.stdout.readline())
    if "error" in reply:
        raise RefusedError(reply["error"])
    return reply["result"]


def random_texts(pieces: list[str], count: int = 300) -> list[str]:
    chooser = random.Random(0)
    return ["".join(chooser.choices(pieces, k=index % 30)) for index in range(count)]


def train(tokenizer: Any, **settings: object) -> Any:
    corpus = [*(ROOT / "LICENSE").read_text().split("\n\n"), *random_texts(PLAIN_PIECES[:-4], 60)]
    trainer = trainers.BpeTrainer(vocab_size=700, show_progress=False, **settings)
    tokenizer.train_from_iterator(corpus, trainer)
    return tokenizer


def byte_level(style: str) -> Any:
    tokenizer = Tokenizer(BPE(ignore_merges=style in ("llama3", "tekken")))
    pattern = {"llama3": LLAMA3, "qwen2": QWEN2, "qwen35": QWEN35, "tekken": TEKKEN}.get(style)
    steps: list[Any] = [splitters.ByteLevel(add_prefix_space=False, use_regex=not pattern)]
    if pattern:
        steps.insert(0, splitters.Split(Regex(pattern), "isolated"))
    if style == "smollm":
        steps.insert(0, splitters.Digits(individual_digits=True))
    if style in ("qwen2", "qwen35"):
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = splitters.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, initial_alphabet=splitters.ByteLevel.alphabet())
    # No merge makes this word, so it shows whether merges are ignored.
    saved = json.loads(tokenizer.to_str())
    saved["model"]["vocab"]["zebra"] = tokenizer.get_vocab_size()
    return Tokenizer.from_str(json.dumps(saved))


def sentencepiece(style: str) -> Any:
    """As transformers converts one: every way to spell a token is a merge."""
    learner = Tokenizer(BPE())
    learner.pre_tokenizer = splitters.Metaspace()
    learnt = train(learner, limit_alphabet=70).get_vocab()
    pieces = [piece for piece in sorted(learnt, key=learnt.get) if "\n" not in piece]
    pieces += ["▁" * length for length in (2, 4, 3)]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    ids = {token: index for index, token in enumerate(tokens)}
    pairs = [(piece[:cut], piece[cut:]) for piece in pieces for cut in range(len(piece), 0, -1)]
    merges = [(left, right) for left, right in pairs if left in ids and right in ids]
    tokenizer = Tokenizer(BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    if style == "llama2":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    elif style == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = splitters.Split(" ", "merged_with_previous")
    else:
        tokenizer.pre_tokenizer = splitters.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    strips = [] if style == "gemma" else [decoders.Strip(" ", left=1)]
    tokenizer.decoder = decoders.Sequence(steps + strips)
    return tokenizer


@functools.cache
def family_json(style: str) -> str:
    has_pieces = style in ("llama2", "mistral", "gemma")
    tokenizer = sentencepiece(style) if has_pieces else byte_level(style)
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens([AddedToken("<call>", normalized=False)])
    if has_pieces or style in ("llama3", "tekken"):
        bos = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
        )
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), bos])
    return str(tokenizer.to_str())


def family_tokenizer(style: str) -> Any:
    return Tokenizer.from_str(family_json(style))


def save(tokenizer: Any, folder: Path, **config: object) -> Path:
    tokenizer.save(str(folder / "tokenizer.json"))
    named = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps({**named, **config}))
    return folder
