from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, NotRequired, Protocol, TypeAlias, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

_Json: TypeAlias = Mapping[str, Any]
_Path: TypeAlias = str | PathLike[str]
_DType: TypeAlias = Literal["f32", "bf16", "f16"]

@type_check_only
class _Array(Protocol):
    def __dlpack__(self) -> Any: ...

@type_check_only
class _Record(TypedDict):
    step: int
    train_loss: float
    validation_loss: float | None
    tokens_per_second: float
    reward: NotRequired[float]
    reply_tokens: NotRequired[float]
    log_probability_gap: NotRequired[float]

class Error(RuntimeError):
    """Its message names the cause."""

@final
class Model:
    """A model with its tokenizer, and a KV cache that lasts from one call to the next."""

    @property
    def device(self) -> str: ...
    def encode(self, text: str) -> list[int]: ...
    def decode(self, ids: Sequence[int]) -> str: ...
    def generate(
        self,
        prompt: str | list[Mapping[str, Any]],
        *,
        max_tokens: int = 128,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        stop: Sequence[str] = (),
        schema: _Json | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> str:
        """Continues a text, or answers a list of messages. `on_text` gets each new piece."""

    def generate_all(
        self,
        prompts: Sequence[str],
        *,
        max_tokens: int = 128,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        stop: Sequence[str] = (),
        schema: _Json | None = None,
    ) -> list[str]:
        """Continues each text, as many at once as `load` was given `sequences`."""

    def chat(
        self,
        messages: list[_Json],
        *,
        max_tokens: int = 128,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        stop: Sequence[str] = (),
        schema: _Json | None = None,
        tools: list[_Json] | None = None,
        requires_call: bool = False,
        on_text: Callable[[str], object] | None = None,
    ) -> dict[str, Any]:
        """The next message, in OpenAI's form: with any `reasoning_content` and `tool_calls`."""

    def logits(self, ids: Sequence[int]) -> NDArray[np.float32]:
        """A row for each id."""

@final
class Embedder:
    def embed(
        self, texts: Sequence[str], *, prompt_name: str = "", dimensions: int = 0
    ) -> NDArray[np.float32]: ...
    def score(self, query: str, texts: Sequence[str]) -> NDArray[np.float32]:
        """For a cross-encoder: a row for each text, with a score for each label."""

def load_embedder(
    name: _Path, *, device: str = "auto", dtype: _DType | None = None
) -> Embedder: ...
def convert(
    name: _Path,
    out: _Path,
    *,
    type: str | None = None,
    adapter: _Path | None = None,
    calibrate: _Path | None = None,
    overwrite: bool = False,
) -> None:
    """As `ingot convert`: writes a GGUF or a folder, with the adapter merged."""

def load(
    name: _Path,
    *,
    device: str = "auto",
    dtype: _DType | None = None,
    adapter: _Path | None = None,
    sequences: int = 1,
) -> Model:
    """From a Hugging Face folder, a GGUF or a hub name, by default in the device's fastest type."""

def train(
    data: _Path,
    out: _Path,
    *,
    preset: str = "char-tiny",
    base: _Path | None = None,
    lora: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    context: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    dtype: _DType | Literal["fp8"] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_progress: Callable[[_Record], object] | None = None,
    reward: Callable[[dict[str, Any], str], float] | None = None,
    prompts: int = 8,
    replies: int = 8,
    max_tokens: int = 256,
    objective: Literal["dpo", "distill", "contrastive"] | None = None,
    teacher: _Path | None = None,
) -> _Record:
    """As `ingot train`, where `base` is --from. Returns the record of the model that `out` keeps.

    Ctrl-C, or an exception in `on_progress`, saves a checkpoint and is then raised.

    With `reward`, which scores a record's reply, it trains as `--objective grpo` does.
    """

def softmax(
    x: _Array,
    y: _Array,
    *,
    log: bool = False,
    scale: float = 1.0,
    mask: _Array | None = None,
    causal: bool = False,
    stream: int = 0,
) -> None:
    """A boolean mask hides where it is false. One of the type of `x` is added after scaling."""

def softmax_backward(
    y: _Array, dy: _Array, dx: _Array, *, log: bool = False, scale: float = 1.0, stream: int = 0
) -> None: ...
def cross_entropy(
    logits: _Array,
    targets: _Array,
    scores: _Array,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    stream: int = 0,
) -> None:
    """Targets are int32. Each row gets four float32: loss, correct, counted, log denominator."""

def cross_entropy_backward(
    logits: _Array,
    targets: _Array,
    scores: _Array,
    loss_gradients: _Array,
    gradients: _Array,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    stream: int = 0,
) -> None:
    """`loss_gradients` is float32, with one element for each row or one for all."""

def norm(
    x: _Array,
    weight: _Array,
    y: _Array,
    *,
    centered: bool,
    bias: _Array | None = None,
    epsilon: float = 1e-5,
    statistics: _Array | None = None,
    stream: int = 0,
) -> None:
    """LayerNorm if centered, else RMSNorm. The weight, bias and statistics are float32.

    A weight that is shorter than a row makes heads. Each head of each row has two statistics.
    """

def norm_backward(
    x: _Array,
    weight: _Array,
    statistics: _Array,
    dy: _Array,
    dx: _Array,
    *,
    centered: bool,
    dweight: _Array | None = None,
    dbias: _Array | None = None,
    workspace: _Array | None = None,
    stream: int = 0,
) -> None:
    """`dweight` and `dbias` need a float32 workspace of `norm_workspace_size` elements."""

def norm_workspace_size(weight: _Array) -> int: ...
