"""The groups of options that several commands share."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from handrail import constraints
from handrail.cli.files import STANDARD_INPUT, read_text
from handrail.constraints.base import Constraint
from handrail.errors import ConstraintError, RequestError
from handrail.generation.backend import Message
from handrail.generation.loading import DEFAULT_MODEL, load
from handrail.generation.options import Method, Options

if TYPE_CHECKING:
    from handrail.generation.model import Model

_GBNF_RULE = re.compile(r"^\s*[\w-]+\s*::=", re.MULTILINE)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each dataclass parameter as options, and hands the command the dataclass."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        built = {
            name: group(**{field: arguments.pop(field) for field in inspect.signature(group).parameters})
            for name, group in groups.items()
        }
        command(**arguments, **built)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__dict__["__signature__"] = signature
    return run


def _option(panel: str, help_text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help_text, metavar=metavar, rich_help_panel=panel)


_constraint = functools.partial(_option, "Constraint")
_model = functools.partial(_option, "Model")
_decoding = functools.partial(_option, "Decoding")


@dataclass
class ConstraintOptions:
    schema: Annotated[Path | None, _constraint("A JSON Schema file.", "FILE")] = None
    key_order: Annotated[Literal["declared", "any"], _constraint("Of a schema's required keys.")] = "declared"
    regex: Annotated[str | None, _constraint("A pattern for the whole text.", "PATTERN")] = None
    choice: Annotated[list[str] | None, _constraint("One allowed text. Repeat it for each.")] = None
    grammar: Annotated[Path | None, _constraint("A Lark or GBNF file.", "FILE")] = None
    ban: Annotated[list[str] | None, _constraint("A word or phrase to keep out. Repeatable.")] = None
    ban_file: Annotated[list[Path] | None, _constraint("Phrases to keep out, one a line.", "FILE")] = None
    ban_match: Annotated[Literal["word", "prefix", "substring"], _constraint("What a ban covers.")] = "word"

    def build(self) -> Constraint | None:
        form = self._form()
        phrases = [
            *(self.ban or []),
            *(phrase for path in self.ban_file or [] for phrase in _read_phrases(path)),
        ]
        if not phrases:
            return form
        ban = constraints.ban(phrases, match=self.ban_match)
        return ban if form is None else form & ban

    def _form(self) -> Constraint | None:
        if sum(each is not None for each in (self.schema, self.regex, self.choice, self.grammar)) > 1:
            raise RequestError("give only one of --schema, --regex, --choice and --grammar")
        if self.schema is not None:
            return _from_file(
                self.schema, functools.partial(constraints.json_schema, key_order=self.key_order)
            )
        if self.grammar is not None:
            return _from_file(self.grammar, _grammar)
        if self.regex is not None:
            return constraints.regex(self.regex)
        return constraints.choice(self.choice) if self.choice else None


def _from_file(path: Path, build: Callable[[str], Constraint]) -> Constraint:
    try:
        return build(read_text(path))
    except ConstraintError as error:
        raise ConstraintError(f"{path}: {error}") from error


def _grammar(source: str) -> Constraint:
    return constraints.grammar(source, syntax="gbnf" if _GBNF_RULE.search(source) else "lark")


def _read_phrases(path: Path) -> list[str]:
    phrases = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not phrases:
        raise RequestError(f"{path} holds no phrases")
    return phrases


@dataclass
class ModelOptions:
    model: Annotated[str, _model("A hub name, a folder or a GGUF file.", "NAME")] = DEFAULT_MODEL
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
    prompt: Annotated[str | None, typer.Argument(help="By default, read from standard input.")] = None
    system: Annotated[str | None, typer.Option(help="A system message.")] = None

    def messages(self) -> list[Message]:
        prompt = self.prompt
        if prompt is None or prompt == "-":
            prompt = "" if prompt is None and sys.stdin.isatty() else read_text(STANDARD_INPUT).rstrip("\r\n")
        if not prompt.strip():
            raise RequestError("give a prompt as an argument or on standard input")
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        return [*system, {"role": "user", "content": prompt}]
