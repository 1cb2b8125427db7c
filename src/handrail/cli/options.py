"""The options of the commands that run a model."""

import sys
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from handrail.cli.commands import argument, option
from handrail.cli.files import STANDARD_INPUT, read_text
from handrail.errors import RequestError
from handrail.generation.backend import Message
from handrail.generation.loading import DEFAULT_MODEL, load
from handrail.generation.options import Method, Options

if TYPE_CHECKING:
    from handrail.generation.model import Model

_model = partial(option, section="Model")
_decoding = partial(option, section="Decoding")


@dataclass
class ModelOptions:
    model: Annotated[str, _model("A hub name, a folder or a GGUF file.", metavar="NAME")] = DEFAULT_MODEL
    device: Annotated[str | None, _model("Such as cpu or cuda:0. By default a GPU if there is one.")] = None
    dtype: Annotated[str | None, _model("float32, float16 or bfloat16.")] = None

    def load(self) -> "Model":
        return load(self.model, device=self.device, dtype=self.dtype)


@dataclass
class DecodingOptions:
    max_tokens: Annotated[int, _decoding("The output is complete within this many.")] = Options.max_tokens
    method: Annotated[Method, _decoding("How to decode under the mask.")] = Options.method
    temperature: Annotated[float | None, _decoding("By default 0, or 1 for exact and smc.")] = None
    seed: Annotated[int | None, _decoding("Makes sampling repeatable.")] = None
    top_k: Annotated[int | None, _decoding("Sample from this many allowed tokens.")] = None
    top_p: Annotated[float | None, _decoding("Sample from this share of the allowed mass.")] = None
    min_p: Annotated[float | None, _decoding("Drop tokens under this share of the best one.")] = None
    min_mass: Annotated[float | None, _decoding("Abstain if a value had less allowed mass.")] = None
    particles: Annotated[int | None, _decoding("For smc.")] = None
    work_limit: Annotated[int | None, _decoding("Prefixes that exact or best may score.")] = None
    draft: Annotated[bool, _decoding("Check several guessed tokens in one pass.")] = True

    def __post_init__(self) -> None:
        Options(**asdict(self))  # so that a mistake is reported before the model loads


@dataclass
class PromptOptions:
    prompt: Annotated[str | None, argument("By default, read from standard input.")] = None
    system: Annotated[str | None, option("A system message.")] = None

    def messages(self) -> list[Message]:
        prompt = self.prompt
        if prompt is None or prompt == "-":
            prompt = "" if prompt is None and sys.stdin.isatty() else read_text(STANDARD_INPUT).rstrip("\r\n")
        if not prompt.strip():
            raise RequestError("give a prompt as an argument or on standard input")
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        return [*system, {"role": "user", "content": prompt}]
