"""A model that writes one of a few scripts, and takes its cue from a conversation's last word.

Its layers do nothing, so each token alone decides the next, and no two places in the scripts share
a token. They are cut with no regard for their tags.
"""

from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, pre_tokenizers
from tokenizers.models import BPE
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

CUE = """
{%- set cue = messages[-1].content.split()[-1:] | join %}
{%- if add_generation_prompt and cue in CUES %}
    {{- '<think>' if cue == 'open' else '<|%s|>' % cue }}
{%- endif %}"""


def cut(text, taken):
    """Into pieces of three characters or more that are not tokens yet. A bar forces a cut."""
    pieces = []
    for part in text.split("|"):
        piece = ""
        for letter in part:
            piece += letter
            if len(piece) >= 3 and piece not in taken:
                pieces.append(piece)
                taken.add(piece)
                piece = ""
        if piece:
            pieces[-1] += piece
            assert pieces[-1] not in taken, pieces[-1]
            taken.add(pieces[-1])
    return pieces


def save_scripted_model(folder, scripts):
    """The script named open follows a prompt that ends in <think>."""
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    taken = set()
    chains = {
        "<think>" if name == "open" else f"<|{name}|>": [
            spell.pre_tokenize_str(piece)[0][0] for piece in cut(text, taken)
        ]
        for name, text in scripts.items()
    }
    tokens = [*sorted(spell.alphabet()), *(it for chain in chains.values() for it in chain)]
    backend = Tokenizer(BPE({token: index for index, token in enumerate(tokens)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    backend.add_special_tokens(["<|open|>", "<|close|>", *(it for it in chains if it != "<think>")])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|close|>")
    template = (Path(__file__).parent / "templates/tagged.jinja").read_text()
    tokenizer.chat_template = template + CUE.replace("CUES", repr([*scripts]))
    tokenizer.save_pretrained(folder)

    size, end = len(tokenizer), tokenizer.eos_token_id
    heads = {"num_attention_heads": 1, "head_dim": 8, "intermediate_size": 8}
    sizes = {"vocab_size": size, "hidden_size": (size + 31) // 32 * 32, "num_hidden_layers": 1}
    model = LlamaForCausalLM(LlamaConfig(**heads, **sizes, eos_token_id=end))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_("norm" in name)
        model.model.embed_tokens.weight.fill_diagonal_(1)
        # Off its script, it ends as soon as it may, and closes what is open.
        model.lm_head.weight[end] = 1
        model.lm_head.weight[tokenizer.convert_tokens_to_ids([*'}"'])] = 0.5
        for cue, chain in chains.items():
            ids = tokenizer.convert_tokens_to_ids([">" if cue == "<think>" else cue, *chain])
            model.lm_head.weight[ids[1:], ids[:-1]] = 3
    model.save_pretrained(folder)
    return tokenizer
