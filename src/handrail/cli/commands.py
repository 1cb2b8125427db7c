"""Makes a Click command from a function's signature, so that each option is declared once, with its type.

A parameter is `Annotated` with an `option` or an `argument`, or is a dataclass whose fields are.
"""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import partial
from inspect import Parameter, signature
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import click

Declaration = Callable[[str, Any, Any], click.Parameter]


def option(help_text: str, *flags: str, section: str = "Options", **settings: Any) -> Declaration:
    """The flag is the parameter's name unless `flags` are given. `settings` go to Click."""

    def declare(name: str, annotation: Any, default: Any) -> click.Parameter:
        flag = name.replace("_", "-")
        own_flag = f"--{flag}/--no-{flag}" if default is True else f"--{flag}"
        kind, is_many = _value_type(annotation)
        inferred: dict[str, Any] = {"is_flag": True} if kind is bool else {"type": kind, "multiple": is_many}
        inferred |= _requirement(default) | {"show_default": True, "show_envvar": True}
        return _Option([name, *(flags or [own_flag])], section, help=help_text, **inferred | settings)

    return declare


def argument(help_text: str) -> Declaration:
    def declare(name: str, annotation: Any, default: Any) -> click.Parameter:
        kind, is_many = _value_type(annotation)
        count = -1 if is_many else 1
        return click.Argument([name], help=help_text, type=kind, nargs=count, **_requirement(default))

    return declare


def command(name: str, function: Callable[..., None], summary: str) -> click.Command:
    callback = partial(_call, function)
    return _Command(name, params=list(_declared(function)), callback=callback, help=summary)


def _declared(function: Callable[..., object]) -> Iterator[click.Parameter]:
    for name, parameter in signature(function).parameters.items():
        if group := _group(parameter):
            yield from _declared(group)
        else:
            annotation, declare = get_args(parameter.annotation)
            yield declare(name, annotation, parameter.default)


def _call(function: Callable[..., object], /, **values: Any) -> object:
    arguments = {
        name: _call(group, **values) if (group := _group(parameter)) else values[name]
        for name, parameter in signature(function).parameters.items()
    }
    return function(**arguments)


def _group(parameter: Parameter) -> Any:
    return parameter.annotation if is_dataclass(parameter.annotation) else None


def _value_type(annotation: Any) -> tuple[Any, bool]:
    """The type for Click, and whether there can be several values."""
    if get_origin(annotation) is UnionType:
        annotation, _none = get_args(annotation)
    if is_many := get_origin(annotation) is tuple:
        annotation, _ellipsis = get_args(annotation)
    if get_origin(annotation) is Literal:
        return click.Choice(get_args(annotation)), is_many
    return click.Path(readable=False, path_type=Path) if annotation is Path else annotation, is_many


def _requirement(default: Any) -> dict[str, Any]:
    return {"required": True} if default is Parameter.empty else {"default": default}


class _Option(click.Option):
    def __init__(self, names: list[str], section: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.section = section


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)
