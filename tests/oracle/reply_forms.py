"""How each family's models write their replies, and templates to go with them."""

import json
import os
import re
from pathlib import Path

from text_support import family_tokenizer, save

OWN = Path(__file__).parent / "templates"


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def as_object(name, arguments, key="arguments"):
    return as_json({"name": name, key: arguments})


def each(write, between="", opening="", closing=""):
    return lambda calls: opening + between.join(write(*call) for call in calls) + closing


def parameters(name, arguments):
    values = {k: as_json(v) if isinstance(v, list | dict) else v for k, v in arguments.items()}
    inside = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in values.items())
    return f"<tool_call>\n<function={name}>\n{inside}</function>\n</tool_call>"


def keyed(gap):
    def write(name, arguments):
        values = {k: v if isinstance(v, str) else as_json(v) for k, v in arguments.items()}
        parts = [
            f"<arg_key>{k}</arg_key>{gap}<arg_value>{v}</arg_value>" for k, v in values.items()
        ]
        return gap.join([f"<tool_call>{name}", *parts, "</tool_call>"])

    return each(write, gap)


def python(name, arguments):
    return f"{name}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})"


def bare_keys(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{k}:{bare_keys(v)}" for k, v in sorted(value.items())) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(bare_keys, value))}]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else as_json(value)


def to_function(name, arguments):
    header = f"<|channel|>commentary to=functions.{name} <|constrain|>json"
    return f"{header}<|message|>{as_json(arguments)}"


def deepseek(write, between):
    return each(
        lambda name, arguments: (
            f"<｜tool▁call▁begin｜>{write(name, as_json(arguments))}<｜tool▁call▁end｜>"
        ),
        between,
        "<｜tool▁calls▁begin｜>",
        "<｜tool▁calls▁end｜>",
    )


# The first whose words a template has. Those that return None cannot make so many calls.
CALL_WRITERS = {
    "<|channel|>analysis": lambda calls: None if calls[1:] else to_function(*calls[0]),
    "<|tool_call>call:": each(
        lambda name, it: f"<|tool_call>call:{name}{bare_keys(it)}<tool_call|>"
    ),
    "<parameter=": each(parameters, "\n"),
    "</arg_key><arg_value>": keyed(""),
    "<arg_key>": keyed("\n"),
    **dict.fromkeys(
        ["<|tool_call_start|>", "List of tools: "],
        each(python, ", ", "<|tool_call_start|>[", "]<|tool_call_end|>"),
    ),
    "```json": deepseek(lambda name, it: f"function<｜tool▁sep｜>{name}\n```json\n{it}\n```", "\n"),
    "<｜tool▁sep｜>": deepseek(lambda name, it: f"{name}<｜tool▁sep｜>{it}", ""),
    "<|tool_call|>": each(as_object, ", ", "<|tool_call|>[", "]"),
    "<|/tool|>": each(as_object, ", ", "<|tool_call|>[", "]<|/tool_call|>"),
    "<TOOLCALL>": each(as_object, ", ", "<TOOLCALL>[", "]</TOOLCALL>"),
    "[CALL]": each(lambda name, it: f"[CALL]{name}[ID]abcdefghi[ARGS]{as_json(it)}"),
    "[ARGS]": each(lambda name, it: f"[TOOL_CALLS]{name}[ARGS]{as_json(it)}"),
    "[TOOL_CALLS]": each(
        lambda name, it: as_object(name, it)[:-1] + ', "id": "abcdefghi"}',
        ", ",
        "[TOOL_CALLS][",
        "]",
    ),
    "<tool_call>": each(lambda *call: f"<tool_call>\n{as_object(*call)}\n</tool_call>", "\n"),
    "parameters": lambda calls: None if calls[1:] else as_object(*calls[0], "parameters"),
}
THOUGHTS = {
    "<|channel|>analysis": ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
    "<channel|>": ("<|channel>thought\n", "\n<channel|>"),
    "[/THINK]": ("[THINK]", "[/THINK]"),
    "": ("<think>", "\n</think>\n\n"),
}
MORE_TAGS = "<|constrain|> <|tool_call_start|> <|tool_call_end|> <|tool_call|> <|/tool_call|>"


class Model:
    """A template, with a tokenizer that has its tags."""

    def __init__(self, path, folder):
        self.template = text = path.read_text()
        self.folder = folder
        self.has_channels = "<|channel|>analysis" in text
        self.write_calls = next((it for key, it in CALL_WRITERS.items() if key in text), None)
        self.opening, self.closing = next(it for key, it in THOUGHTS.items() if key in text)
        self.reasons = self.has_channels or self.closing.strip() in text
        tokenizer = family_tokenizer("qwen2")
        special = r"<[|｜][^<>\s%']+>|<\w+\|>|\[/?[A-Z_]{2,}\]"
        tokenizer.add_special_tokens(sorted({*re.findall(special, text + MORE_TAGS)}))
        tags = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<arg_value>", "</arg_value>"]
        tokenizer.add_tokens([tag for tag in tags if tag in text])
        save(tokenizer, folder, chat_template=text)

    def script(self, prompt, reasoning="", text="", calls=()):
        """What the model writes after `prompt`, or None if it cannot."""
        is_open = prompt.rstrip().endswith(self.opening.strip())
        start = ("" if is_open else self.opening) + reasoning + self.closing
        written = self.write_calls(calls) if calls else ""
        if self.has_channels and text:
            text = f"<|channel|>{'commentary' if calls else 'final'}<|message|>{text}"
            text += self.closing if calls else ""
        elif text and calls and written and written.startswith("{"):
            return None
        return None if written is None else (start if reasoning or is_open else "") + text + written


def template_paths():
    """Ours, and those of INGOT_TEST_TEMPLATES."""
    folder = os.environ.get("INGOT_TEST_TEMPLATES")
    return sorted(OWN.rglob("*.jinja")) + (sorted(Path(folder).glob("*.jinja")) if folder else [])
