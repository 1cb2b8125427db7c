"""XGrammar's structural tags, which vLLM and SGLang send, read as constraints."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from handrail.constraints.bans import ban
from handrail.constraints.base import Constraint, Setting, Span, strings
from handrail.constraints.composition import literal, one_of, optional, repeat, sequence
from handrail.constraints.grammar_constraint import grammar
from handrail.constraints.json_constraint import JsonSchema, json_schema
from handrail.constraints.regular import marker, regex
from handrail.constraints.schema.json_text import load_json
from handrail.constraints.schema.source import Source
from handrail.constraints.tools.formats import PARAMETER_STYLES
from handrail.constraints.tools.markup import Branch, Named, Prose, amid_text, special_names, split_specials
from handrail.constraints.tools.parameters import Parameters
from handrail.engine.operators import ANYTHING, sized
from handrail.engine.threads import Part
from handrail.errors import ConstraintError, LimitError
from handrail.limits import LOGIC_NESTING, MARKER_CHARACTERS, SOURCE_CHARACTERS, TEXT_NESTING

T = TypeVar("T")
_REQUIRED: Any = object()
_TYPE_NAMES = {str: "a string", bool: "true or false", int: "a whole number", list: "a list"}
_BY_TOKEN_ID = ("any_tokens", "exclude_token", "token_dispatch", "token_triggered_tags")


class _Fields:
    """One object of the JSON, with its place. `ends` close the nearest tag, so free text cannot hold them."""

    def __init__(self, given: Any, place: str, ends: list[str], depth: int) -> None:
        self.place, self.ends, self._depth = place, ends, depth
        if not isinstance(given, Mapping):
            self.fail("", "must be an object")
        if depth > LOGIC_NESTING:
            raise LimitError(f"{place}: formats nest over {LOGIC_NESTING} deep (LOGIC_NESTING)")
        self.unread = dict(given)

    def fail(self, key: str, problem: str) -> NoReturn:
        raise ConstraintError(f"{self.place}{key and '/'}{key}: {problem}")

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Adds the place to errors from the constraint that this key holds."""
        try:
            yield
        except ConstraintError as error:
            message = str(error)
            located = message[1:] if message.startswith("#") else f": {message}"
            raise type(error)(f"{self.place}/{key}{located}") from None

    def take(self, key: str, kind: type[T], default: Any = _REQUIRED) -> T:
        value = self.unread.pop(key, None)
        if value is None:
            value = self.fail(key, "is missing") if default is _REQUIRED else default
        elif kind is not object and type(value) is not kind:
            self.fail(key, f"must be {_TYPE_NAMES[kind]}")
        elif isinstance(value, str) and not value.isascii():
            with self.at(key):
                strings(value, "it")
        taken: T = value
        return taken

    def count(self, key: str) -> int | None:
        value: int | None = self.take(key, int, None)
        return self.fail(key, "cannot be negative") if value is not None and value < 0 else value

    def texts(self, key: str) -> list[str]:
        given = self.take(key, list, [])
        with self.at(key):
            found = strings(given, "its items")
        return found if all(found) else self.fail(key, "cannot hold an empty string")

    def inside(self, given: Any, key: str, ends: list[str] | None = None) -> _Fields:
        return _Fields(given, f"{self.place}/{key}", self.ends if ends is None else ends, self._depth + 1)

    def child(self, key: str, ends: list[str] | None = None) -> _Fields:
        return self.inside(self.take(key, object), key, ends)

    def children(self, key: str) -> list[_Fields]:
        found = [self.inside(given, f"{key}/{index}") for index, given in enumerate(self.take(key, list))]
        return found or self.fail(key, "cannot be empty")

    def finish(self) -> None:
        for key in self.unread:
            self.fail(str(key), "is not supported here")


def _format(fields: _Fields) -> Constraint:
    kind = fields.take("type", str)
    if kind in _BY_TOKEN_ID:
        fields.fail("type", f"{kind!r} is not supported: it speaks of tokens, and not of text")
    if kind not in _FORMATS:
        fields.fail("type", f"{kind!r} is not a structural-tag format")
    constraint = _FORMATS[kind](fields)
    fields.finish()
    return constraint


def _fixed(text: str) -> Constraint:
    """Exactly this text, in which each special token may be itself or spelled out."""
    pieces = split_specials(text, special_names([text]))
    members = [marker(piece) if index % 2 else piece for index, piece in enumerate(pieces) if piece]
    return sequence(*members) if len(pieces) > 1 else literal(text)


def _token_name(fields: _Fields) -> str:
    name = fields.take("token", object)
    if not (isinstance(name, str) and name):
        fields.fail("token", "must be a token's name: an id has a meaning in one vocabulary only")
    return name


def _schema(fields: _Fields, style: str = "json", key: str = "json_schema") -> Constraint:
    style = fields.take("style", str, style)
    if style != "json" and style not in PARAMETER_STYLES:
        fields.fail(
            "style", f"{style!r} is not supported; the styles are json, {', '.join(PARAMETER_STYLES)}"
        )
    is_compact = fields.count("max_whitespace_cnt") is not None
    if is_compact and style != "json":
        fields.fail("max_whitespace_cnt", "cannot be enforced on XML parameters")
    is_unordered, excludes = fields.take("any_order", bool, False), fields.texts("excludes")
    if any("\\" in text for text in excludes):
        fields.fail("excludes", "cannot hold a backslash, as strings are checked once they are decoded")
    schema = fields.take(key, object)
    with fields.at(key):
        constraint = json_schema(
            schema,
            "any" if is_unordered else "declared",
            whitespace="compact" if is_compact else "flexible",
            undeclared_keys=False,
        )
        if style != "json":
            assert isinstance(constraint, JsonSchema)
            constraint = Parameters(constraint, PARAMETER_STYLES[style])
        return constraint & ban(excludes, match="substring", case_sensitive=True) if excludes else constraint


def _any_text(fields: _Fields, end: str = "") -> Constraint:
    """Free text, and then `end`."""
    max_tokens, max_chars = fields.count("max_tokens"), fields.count("max_chars")
    if max_tokens == 0:
        max_tokens, max_chars = None, 0
    within = ANYTHING if max_chars is None else sized(ANYTHING, 0, max_chars)
    if len(end) > MARKER_CHARACTERS:
        raise LimitError(
            f"{fields.place}: its end has over {MARKER_CHARACTERS} characters (MARKER_CHARACTERS)"
        )
    excludes, starts = fields.texts("excludes"), [end[:size] for size in range(1, len(end))]
    if any(
        text.endswith(start) or start.endswith(text) for text in excludes if text != end for start in starts
    ):
        # Read as one with the text, the end itself would count as excluded.
        return Prose([*excludes, end], "", within, max_tokens) + _fixed(end)
    return Prose(excludes + fields.ends, end, within, max_tokens)


def _regex(fields: _Fields) -> Constraint:
    pattern = fields.take("pattern", str)
    with fields.at("pattern"):
        return regex(pattern, re.ASCII)


def _grammar(fields: _Fields) -> Constraint:
    source, syntax = fields.take("grammar", str), fields.take("syntax", str, "ebnf")
    if syntax not in ("ebnf", "lark"):
        fields.fail("syntax", "must be 'ebnf' or 'lark'")
    with fields.at("grammar"):
        return grammar(source, "lark" if syntax == "lark" else "gbnf")


def _edge(fields: _Fields, key: str) -> list[str]:
    """The texts that a tag's `begin` or `end` may be."""
    given: Any = fields.take(key, object)
    if isinstance(given, Mapping):
        token = fields.inside(given, key)
        if token.take("type", str, "token") != "token":
            token.fail("type", "must be 'token'")
        name = _token_name(token)
        token.finish()
        return [name]
    if isinstance(given, list) and (key == "begin" or not given):
        fields.fail(key, "must be a string" if given else "cannot be empty")
    with fields.at(key):
        return strings(given, "it")


def _tags(all_fields: list[_Fields], is_legacy: bool = False) -> list[Branch]:
    closers: dict[tuple[str, ...], Constraint] = {}
    branches: list[Branch] = []
    for fields in all_fields:
        if fields.take("type", str, "tag") != "tag":
            fields.fail("type", "must be 'tag'")
        (begin,), ends = _edge(fields, "begin"), tuple(_edge(fields, "end"))
        if ends not in closers:
            closers[ends] = one_of(*map(_fixed, ends))
        content = fields if is_legacy else fields.child("content", [end for end in ends if end])
        members: tuple[Constraint, ...]
        if is_legacy:
            members = (_schema(fields, key="schema"), closers[ends])
        elif content.unread.get("type") == "any_text" and len(ends) == 1:
            members = (_any_text(content, ends[0]),)
            del content.unread["type"]
        else:
            members = (_format(content), closers[ends])
        content.finish()
        fields.finish()
        branches.append(Branch(begin, members))
    return branches


def _tag(fields: _Fields) -> Constraint:
    return Named(_tags([fields]))


def _or(fields: _Fields) -> Constraint:
    elements = fields.children("elements")
    if all(element.unread.get("type") == "tag" for element in elements):
        return Named(_tags(elements))
    return one_of(*map(_format, elements))


def _check_apart(fields: _Fields, key: str, triggers: list[str]) -> None:
    joined = "\0".join(triggers)
    for short in triggers:
        if joined.count(short) > 1:
            fields.fail(key, f"{short!r} lies within another trigger, so it is not clear which is meant")


def _triggered_tags(fields: _Fields, key: str = "tags") -> Constraint:
    triggers = sorted(set(fields.texts("triggers")))
    _check_apart(fields, "triggers", triggers)
    tags = _tags(fields.children(key), is_legacy=key == "structures")
    by_trigger: dict[str, list[Branch]] = {}
    for index, (begin, members) in enumerate(tags):
        trigger = triggers[bisect_right(triggers, begin) - 1] if triggers else None
        if trigger is None or not begin.startswith(trigger):
            fields.fail(f"{key}/{index}/begin", "must start with one of the triggers")
        by_trigger.setdefault(trigger, []).append(Branch(begin.removeprefix(trigger), members))
    stops = fields.texts("excludes") + fields.ends + triggers
    is_looped = not fields.take("stop_after_first", bool, False)
    mixed = amid_text(stops, {trigger: Named(rest) for trigger, rest in by_trigger.items()}, is_looped)
    if not fields.take("at_least_one", bool, False):
        return mixed
    return Named(tags) + mixed if is_looped else Named(tags)


def _dispatch(fields: _Fields) -> Constraint:
    by_trigger: dict[str, Constraint] = {}
    for index, rule in enumerate(fields.take("rules", list)):
        place = f"rules/{index}"
        if not (isinstance(rule, list | tuple) and len(rule) == 2 and isinstance(rule[0], str) and rule[0]):
            fields.fail(place, "must be a pattern and a format")
        if rule[0] in by_trigger:
            fields.fail(place, "repeats the pattern of an earlier rule")
        by_trigger[rule[0]] = _format(fields.inside(rule[1], f"{place}/1"))
    if not by_trigger:
        fields.fail("rules", "cannot be empty")
    _check_apart(fields, "rules", list(by_trigger))
    return amid_text(fields.texts("excludes") + fields.ends, by_trigger, fields.take("loop", bool, True))


def _tags_with_separator(fields: _Fields) -> Constraint:
    tag: Constraint = Named(_tags(fields.children("tags")))
    separator = _fixed(fields.take("separator", str))
    tags = tag if fields.take("stop_after_first", bool, False) else tag + repeat(separator + tag)
    return tags if fields.take("at_least_one", bool, False) else optional(tags)


def _repeat(fields: _Fields) -> Constraint:
    low, high, content = fields.take("min", int), fields.take("max", int), _format(fields.child("content"))
    with fields.at("max"):
        return repeat(content, low, None if high == -1 else high)


_FORMATS: dict[str, Callable[[_Fields], Constraint]] = {
    "any_text": _any_text,
    "const_string": lambda fields: _fixed(fields.take("value", str)),
    "dispatch": _dispatch,
    "grammar": _grammar,
    "json_schema": _schema,
    "optional": lambda fields: optional(_format(fields.child("content"))),
    "or": _or,
    "plus": lambda fields: repeat(_format(fields.child("content")), 1),
    "qwen_xml_parameter": lambda fields: _schema(fields, "qwen_xml"),
    "regex": _regex,
    "repeat": _repeat,
    "sequence": lambda fields: sequence(*map(_format, fields.children("elements"))),
    "star": lambda fields: repeat(_format(fields.child("content"))),
    "tag": _tag,
    "tags_with_separator": _tags_with_separator,
    "token": lambda fields: marker(_token_name(fields)),
    "triggered_tags": _triggered_tags,
}


class StructuralTag(Constraint):
    def __init__(self, source: str, whole: Constraint) -> None:
        super().__init__(structural_tag, source)
        self._whole = whole
        self._special_names = whole._special_names
        self._depth = whole._depth
        self._begins_with_break = whole._begins_with_break
        self._machine()

    def _build(self, setting: Setting) -> Part:
        return self._whole._build(setting)

    def json_spans(self, text: str) -> list[Span]:
        return self._whole.json_spans(text)


def structural_tag(source: str | Mapping[str, Any]) -> Constraint:
    """Text that meets an XGrammar structural tag, given as JSON text or a dict, in either of its forms."""
    if not isinstance(source, str) and Source(source, {}).depth > TEXT_NESTING:
        raise LimitError(f"the structural tag nests over {TEXT_NESTING:,} deep (TEXT_NESTING)")
    try:
        text = source.removeprefix("\ufeff") if isinstance(source, str) else json.dumps(source)
        if len(text) > SOURCE_CHARACTERS:
            raise LimitError(f"the tag has over {SOURCE_CHARACTERS:,} characters (SOURCE_CHARACTERS)")
        fields = _Fields(load_json(text), "#", [], 0)
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"the structural tag is not JSON: {error}") from None
    except RecursionError:
        raise LimitError("the structural tag nests deeper than Python's recursion limit") from None
    if fields.take("type", str, "structural_tag") != "structural_tag":
        fields.fail("type", "must be 'structural_tag', with the format under \"format\"")
    is_legacy = "structures" in fields.unread
    whole = _triggered_tags(fields, "structures") if is_legacy else _format(fields.child("format"))
    fields.finish()
    return StructuralTag(text, whole)
