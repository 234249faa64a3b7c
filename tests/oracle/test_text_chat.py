"""Chat templates against transformers."""

import json
import random
from pathlib import Path
from typing import Any

import jinja2
import pytest
from huggingface_hub import hf_hub_download
from reply_forms import OWN, template_paths
from text_support import SMOLLM, RefusedError, ask
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

TEMPLATES = template_paths()

PUBLISHED = [
    SMOLLM,
    "ibm-granite/granite-3.3-2b-instruct",
    "Qwen/Qwen2.5-0.5B-Instruct",
    "Qwen/Qwen3-0.6B",
    "LiquidAI/LFM2-350M",
    "mistralai/Mistral-7B-Instruct-v0.3",
    "meta-llama/Llama-2-7b-chat-hf",
    "meta-llama/Llama-3.2-1B-Instruct",
]

PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Such as 'Zürich'", "maxLength": 12},
        "days": {"type": "integer", "description": "How many", "minimum": 1, "maximum": 14},
    },
    "required": ["city"],
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "<é>", "parameters": PARAMETERS}}
    for name in ("weather", "tides")
]
ARGUMENTS = {"city": 'Zü"ri}ch', "days": 2}
CALLS = [
    {
        "id": f"call0000{index}",
        "type": "function",
        "function": {"name": name, "arguments": ARGUMENTS},
    }
    for index, name in enumerate(("weather", "tides"))
]


def say(role: str, content: str, **more: object) -> dict[str, object]:
    return {"role": role, "content": content, **more}


QUESTION = say("user", " Grüß dich!\n")
RESULT = say("tool", '{"sun": true}', tool_call_id="call00000", name="weather")
TALK = [QUESTION, say("assistant", "Hello."), QUESTION, say("assistant", "Again 語.")]
TOOL_USE = [QUESTION, say("assistant", "", tool_calls=CALLS[:1]), RESULT, say("assistant", "Sun.")]
CONVERSATIONS = [
    [QUESTION],
    [say("system", "Be brief."), *TALK[:3]],
    TALK,
    [QUESTION, say("assistant", "<think>\nHm.\n</think>\n\nYes."), QUESTION],
    [QUESTION, QUESTION],
    TOOL_USE,
    [QUESTION, say("assistant", "Looking.", tool_calls=CALLS), RESULT, RESULT],
]


def compare(template: str, messages: list[Any], variables: dict[str, Any], **options: Any) -> bool:
    """Returns whether it rendered. Where transformers fails, so must Ingot."""
    request = {"template": template, "messages": messages, "variables": variables, **options}
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    try:
        expected = render_jinja_template(
            [messages], chat_template=template, **tokens, **variables, **options
        )[0][0]
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError):
        with pytest.raises(RefusedError):
            ask("render", **request)
        return False
    assert ask("render", **request) == expected, template[:200]
    return True


def compare_conversations(template: str) -> None:
    rendered = [
        compare(template, messages, variables, tools=tools, add_generation_prompt=prompts)
        for messages in CONVERSATIONS
        for tools in (None, TOOLS)
        for prompts, variables in [(False, {}), (True, {}), (True, {"enable_thinking": False})]
    ]
    assert any(rendered)


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_conversations(path: Path) -> None:
    compare_conversations(path.read_text())


@pytest.mark.parametrize("name", ["tagged", "bare", "listed"])
def test_a_final_message_is_left_open(name: str) -> None:
    messages = [QUESTION, say("assistant", "It is ")]
    assert compare((OWN / f"{name}.jinja").read_text(), messages, {}, continue_final_message=True)


def test_a_developer_is_the_system_unless_the_template_knows_the_role() -> None:
    roles = "{{ messages[0].role }}"
    messages = [say("developer", "Be brief.")]
    assert ask("render", template=roles, messages=messages) == "system"
    knowing = "{% if messages[0].role == 'developer' %}known{% endif %}"
    assert ask("render", template=knowing, messages=messages) == "known"


@pytest.mark.hub
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_templates(name: str) -> None:
    try:
        config = json.loads(Path(hf_hub_download(name, "tokenizer_config.json")).read_text())
        template = config.get("chat_template")
        template = template or Path(hf_hub_download(name, "chat_template.jinja")).read_text()
    except OSError as error:
        pytest.skip(f"cannot download the template of {name}: {type(error).__name__}")
    compare_conversations(template)


@pytest.mark.hub
def test_smollm2_prompt_and_assistant_tokens() -> None:
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    expected = tokenizer.apply_chat_template(TALK, tokenize=False)
    assert ask("render", model=SMOLLM, messages=TALK) == expected
    marked = ask("mark", model=SMOLLM, messages=TALK)
    assert tokenizer.decode(marked) == "Hello.<|im_end|>Again 語.<|im_end|>"


CALL_JSON = json.dumps(CALLS[0]["function"], ensure_ascii=False)
THOUGHT = "<think>\n\n</think>\n\n"


@pytest.mark.parametrize(
    ("name", "pattern", "call"),
    [
        ("tagged", "{}<|close|>", f"<tool_call>\n{CALL_JSON}\n</tool_call><|close|>"),
        ("bare", "{}<|done|>", CALL_JSON.replace("arguments", "parameters") + "<|done|>"),
        ("listed", " {}</s>", f'[TOOL_CALLS] [{CALL_JSON[:-1]}, "id": "call00000"}}]</s>'),
        ("marked", "{}</s>", f"[CALL]weather[ID]call00000[ARGS]{CALL_JSON[33:-1]}</s>"),
    ],
)
def test_what_the_assistant_wrote(name: str, pattern: str, call: str) -> None:
    messages = [say("system", "Be brief."), *TALK, *TOOL_USE]
    last = (THOUGHT if name == "tagged" else "") + pattern.format("Sun.")
    expected = [pattern.format("Hello."), pattern.format("Again 語."), call, last]
    template = (OWN / f"{name}.jinja").read_text()
    assert ask("mark", template=template, messages=messages, tools=TOOLS) == expected


def test_a_turn_that_lacks_the_end_of_its_prompt() -> None:
    template = (OWN / "tagged.jinja").read_text() + "{{ '<think>' if add_generation_prompt }}"
    turns = ask("mark", template=template, messages=[*TOOL_USE, QUESTION])
    assert turns == [f"<tool_call>\n{CALL_JSON}\n</tool_call><|close|>", "Sun.<|close|>"]


VARIABLES = {"d": {"b": 1, "a": [1.5, None, True], "items": "é"}, "s": " Ab, cé  d\n", "n": 7}
EXPRESSIONS = r"""
d ;; d.a[-1] ;; d.a.0 ;; d['items'] ;; d.items()|list ;; d.keys()|list ;; d.values()|list
d.get('x') ;; d.get('x', 2) ;; d.x ;; d.x.y ;; d.a[9] ;; none.x ;; d|dictsort ;; d|items|list
d|tojson ;; d|tojson(indent=2, sort_keys=true) ;; d|tojson(separators=(',', ':')) ;; x|tojson
'🙂\x7f\x01"\\'|tojson(ensure_ascii=true) ;; [[], {}]|tojson(indent='\t') ;; {1: 2}|tojson
[1e16, 1e15, 1e-5, 0.0001, 2.0, 1/3] ;; ["it's", 'a"b\'', '\n\u00e9\101\q'] ;; (1,) ;; 1, 2
['\x00\x1f \r\t\\~\x7f\x80\xa0\xa1\xad\xbf\xc2\xe0語🙂']
s[2:8] ;; s[::-2] ;; s[-99:99] ;; s[6] ;; d.a[1:] ;; d.a[:-1] ;; d.a[5:0:-1] ;; s|length
s.strip() ;; s.lstrip(' A') ;; s.rstrip('\nd é') ;; s.split() ;; s.split(' ') ;; s.split(none, 1)
s.rsplit(' ', 1) ;; s.splitlines() ;; s.upper() ;; s.title() ;; s|title ;; 'ÉA b'|capitalize
s.find('d') ;; s.count(' ') ;; s.replace(' ', '_', 2) ;; s.endswith(('x', '\n'))
s.startswith('A')
'-'.join(d) ;; '{} {x} {{'.format(1, x=s) ;; '%s %d%% %r' % ('a', 2, 'b') ;; 'a' 'b'
'%s'|format(n)
-n // 2 ;; -n % 3 ;; n / 2 ;; 2 ** 3 ** 2 ;; -2 ** 2 ;; 1 + 2 * 3 ;; 1 ~ 2 * 3 ;; n / 0 ;; 'a' + 1
'ab' * 2 ;; [1] * 2 + [2] ;; 1 < n <= 7 ;; 1 < n < 5 ;; [1, 2] < [1, 3] ;; 'a' < 1
1 == 1.0 == true
'b' in d ;; 'x' not in s ;; 1 in x ;; 'a' in none ;; not n in [7] ;; 0 or 'a' ;; n and [] ;; 1 if x
1 if x else 2 if n else 3 ;; x|default(1) ;; ''|d(1, true) ;; none|default(1) ;; x|length ;; x + 1
n is odd ;; n is divisibleby 7 ;; n is not even and 1 ;; true is integer ;; true is number
none is iterable ;; s is sequence ;; d is mapping ;; 1 is sameas true ;; n is in [7] ;; n is gt(1)
d.a|select|list ;; d.a|reject('none')|map('string')|join('|')
[d]|map(attribute='x', default=0)|list
[d, {'b': 0}]|selectattr('b')|list ;; [d, {'b': 0}]|sort(attribute='b')|first ;; []|first ;; s|last
['b', 'A', 'a']|unique|list ;; ['b', 'C']|max ;; [3, 1]|min ;; [1, 2.5]|sum ;; d|reverse|list
'4.5'|int ;; 'x'|int(3) ;; n|float ;; -n|abs ;; 'a\n\nb'|indent(2) ;; 'a\nb\n'|indent(first=true)
range(3)|list ;; range(9, 2, -3)|list ;; dict(a=1) ;; namespace(a=1).a ;; {'a': {'b': 1}} ;; tools
s|safe + '<é&>' ;; '"' + s|safe + "'" ;; '<' ~ s|safe ~ '>' ;; '<'|safe + '>'|safe ;; ['<'|safe]
(s|safe|trim|upper|string)[1:] + '<' ;; s|safe|replace('b', '<') + '<' ;; '<'|safe == '<'
(s|safe).replace('b', '<') ;; ('<'|safe).join(['<', '>']) ;; ('%s %d'|safe) % ('<', 1)
(s|safe).split()[0] + '<' ;; ('{}'|safe).format('<') ;; ['<'|safe, '>']|join + '<'
'<&'|e|e ;; d|tojson + '<' ;; ('<'|safe)[0] + '>'
raise_exception('no') ;; n|no_such_filter ;; n() ;; 1 + ;; (1
"""
STATEMENTS = [
    "{% set a, b = 1, 2 %}{% for i in [3] %}{% set a = i %}{{ a }}{% endfor %}{{ a }}{{ b }}",
    "{% for i in 'abc' %}{{ k }}{% set k = i %}{{ loop.previtem }}{{ loop.revindex }}{% endfor %}",
    "{% for k, (a, b) in [(1, 'xy')] %}{{ k, a, b, loop.length }}{% endfor %}",
    "{% for i in range(9) if i is odd %}{% if i == 3 %}{% continue %}{% elif i > 5 %}"
    "{% break %}{% endif %}{{ i }}{{ loop.index }}{{ loop.nextitem }}{% endfor %}",
    "{% for i in x %}a{% else %}b{% endfor %}",
    "{% macro f(k, t='.') %}{{ k }}{{ f(k - 1, t=t) if k else t }}{% endmacro %}{{ f(3)|length }}",
    "{% macro f(a, b=a) %}{{ i }}{{ b }}{% endmacro %}{% for i in [1] %}{{ f(2) }}{% endfor %}",
    "{% set t | trim | upper %} a{{ n }} {% endset %}{{ t }}{% filter upper %}b{% endfilter %}",
    "{% set n = namespace(all=[]) %}{% for i in 'ab' %}{% set n.all = n.all + [namespace(v=i)] %}"
    "{% endfor %}{% set m = n.all[0] %}{% set m.v = {'n': n} %}"
    "{{ m.v.n.all[1].v }}{{ m in n.all }}",
    "{% for i in none %}{% endfor %}",
    "{% set d.b = 2 %}",
    "{% if n %}",
    "{% endif %}",
]


def test_the_language() -> None:
    expressions = EXPRESSIONS.strip().replace("\n", ";;").split(";;")
    templates = [f"{{{{ {expression} }}}}" for expression in expressions] + STATEMENTS
    failures = [template for template in templates if not compare(template, [], VARIABLES)]
    assert len(failures) == 16, failures


def test_white_space_around_random_tags() -> None:
    chooser = random.Random(0)

    def piece() -> str:
        left, right = chooser.choices(["", "", "-", "+"], k=2)
        value = f"{{{{{left} 1 {right.strip('+')}}}}}"
        tags = [f"{{%{left} set a = 1 {right}%}}", f"{{#{left} c {right}#}}", value]
        return chooser.choice([*tags, " ", "\t", "\n", "\n  ", "\r\n", "x", "}"])

    for _ in range(400):
        assert compare("".join(piece() for _ in range(12)), [], {})
