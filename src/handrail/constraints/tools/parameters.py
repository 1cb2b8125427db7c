"""Arguments written as one XML-like element each: a string as it is, any other value as JSON."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

from handrail.constraints.bans import Ban, ban
from handrail.constraints.base import Constraint, Setting
from handrail.constraints.json_constraint import JsonSchema
from handrail.constraints.regex_syntax import parse_regex
from handrail.constraints.schema import nodes
from handrail.constraints.schema.liveness import Catalogue
from handrail.constraints.schema.nodes import TYPED, Node, conjunction
from handrail.constraints.schema.objects import ObjectRule
from handrail.constraints.schema.part import JsonPart
from handrail.constraints.schema.policy import Policy
from handrail.constraints.tools.formats import ParameterStyle
from handrail.constraints.tools.markup import Prose, markup_part, special_names
from handrail.engine.dispatch import DeferredPart, DispatchPart
from handrail.engine.expression import Expression
from handrail.engine.filters import Filter
from handrail.engine.machine import Machine
from handrail.engine.operators import ANYTHING, both, concat, either, literal, sequence, without
from handrail.engine.sequences import ChoicePart, RegularPart, RepeatPart, SequencePart
from handrail.engine.threads import Part
from handrail.engine.words import is_text, one_of
from handrail.errors import ConstraintError

KEY_PATTERN = r'[^<>"\r\n]*'
_UNDECLARED_KEY = r"[A-Za-z_][A-Za-z0-9_.-]{0,63}"
_NOT_STRINGS = TYPED[nodes.ALL_TYPES & ~nodes.STRING]
_PYTHON_CONSTANTS = {nodes.NULL: "None", nodes.TRUE: "True", nodes.FALSE: "False"}
_AS_JSON = {"None": "null", "True": "true", "False": "false"}


class Parameters(Constraint):
    """The members of an object that meets the schema. Keys come as they do in JSON."""

    _begins_with_break = True

    def __init__(self, schema: JsonSchema, style: ParameterStyle) -> None:
        super().__init__(Parameters, schema, style)
        self._schema, self._style = schema, style
        self._special_names = special_names([style.opening, style.after_key, style.closing])
        self._rule = _only_rule(schema)
        self._value_readers: dict[Node, Machine] = {}
        self._machine(frozenset())

    def _why_empty(self, specials: frozenset[str] | None) -> str:
        return f"a required parameter has no value that can be written without {self._style.closing!r}"

    def _catalogue(self, words: Filter | None) -> Catalogue:
        return Catalogue(self._schema._normaliser, Policy(*self._schema._policy, words))

    def _build(self, setting: Setting) -> Part:
        rule, catalogue = self._rule, self._catalogue(setting.ban)
        opening = markup_part(self._style.opening, setting.specials)
        value = cache(partial(self._after_key, Setting(setting.specials, setting.ban)))
        values = {
            key: value(node if catalogue.policy.permits(key) else nodes.NO_VALUE)
            for key, node in rule.properties.items()
        }
        keys = without(parse_regex(_UNDECLARED_KEY), one_of(list(values)))
        undeclared: list[Part] = [
            SequencePart([opening, RegularPart(both([region.keys, keys])), value(region.node)])
            for region in catalogue.object_plan(rule).regions()
        ]
        members = _Members(opening, values, ChoicePart(undeclared), catalogue.policy.is_ordered)
        required = tuple(key for key in values if key in rule.required)
        return setting.set_apart(SequencePart([_gap(), members.following(required, frozenset())]))

    def _after_key(self, setting: Setting, node: Node) -> Part:
        style, values = self._style, self._schema._normaliser.values(node)
        ways: list[Part] = []
        if not values.strings.is_empty():
            string = Prose([], style.closing, _padded(values.strings.sure(), style.padding))._build(setting)
            ways.append(SequencePart([markup_part(style.after_key, setting.specials), string, _gap()]))
        if not values.has_only_strings():
            before = markup_part((style.after_json_key or style.after_key) + "\n", setting.specials)
            after = markup_part(f"\n{style.closing}\n", setting.specials)
            ways.append(SequencePart([before, self._not_string(node, setting.ban), after]))
        return ChoicePart(ways)

    def _not_string(self, node: Node, words: Filter | None) -> Part:
        values = self._schema._normaliser.values(node)
        constants = [name for bit, name in _PYTHON_CONSTANTS.items() if values.constants & bit]
        in_python = RegularPart(one_of(constants if self._style.has_python_constants else []), words)
        if values.arrays or values.objects:  # readers end a value at the first closing tag, even in a string
            clean = ANYTHING if words is None else words.clean
            words = Filter(_ban_on(self._style.closing).restrict(clean))
        return ChoicePart([JsonPart(self._catalogue(words), conjunction(node, _NOT_STRINGS)), in_python])

    def takes_only_strings(self, key: str) -> bool:
        return self._schema._normaliser.values(self._rule.node_for(key)).has_only_strings()

    def as_json(self, key: str, text: str) -> str | None:
        """The JSON for a value that can be read as something other than a string."""
        node, text = self._rule.node_for(key), text.strip(" \t\r\n")
        if node not in self._value_readers:
            self._value_readers[node] = Machine(self._not_string(node, None))
        reader = self._value_readers[node]
        end = reader.consume(reader.start(), text.encode(errors="surrogatepass"))
        return _AS_JSON.get(text, text) if end is not None and end.state.is_complete else None


class _Members:
    """Each declared key at most once. What may follow some keys is made only once they are written."""

    def __init__(self, opening: Part, values: dict[str, Part], undeclared: Part, is_ordered: bool) -> None:
        self._opening, self._values, self._undeclared = opening, values, undeclared
        self._is_ordered = is_ordered
        self._anything_else = RepeatPart(ChoicePart([*values.values(), undeclared]), 0, 1)
        self._outline: Callable[[tuple[str, ...]], Part] = cache(self._make_outline)
        self.following: Callable[[tuple[str, ...], frozenset[str]], Part] = cache(self._defer)

    def _make_outline(self, needed: tuple[str, ...]) -> Part:
        members = [DispatchPart([(key.encode(), self._values[key])]) for key in needed]
        return SequencePart([*members, *[self._opening] * len(needed), self._anything_else])

    def _defer(self, needed: tuple[str, ...], written: frozenset[str]) -> Part:
        return DeferredPart(partial(self._make, needed, written), self._outline(needed))

    def _make(self, needed: tuple[str, ...], written: frozenset[str]) -> Part:
        held_back = written.union(needed[1:] if self._is_ordered else ())
        branches: list[tuple[bytes, Part]] = []
        for key, value in self._values.items():
            if key not in held_back:
                rest = self.following(tuple(other for other in needed if other != key), written | {key})
                branches.append((key.encode(), SequencePart([value, rest])))
        declared = SequencePart([self._opening, DispatchPart(branches)])
        if needed:
            return declared
        again = SequencePart([self._undeclared, self.following(needed, written)])
        return ChoicePart([declared, again, SequencePart([])])


def _gap() -> Part:
    return markup_part("\n", None)


@lru_cache(maxsize=16)
def _ban_on(closing: str) -> Ban:
    return ban(closing, match="substring", case_sensitive=True)


def _only_rule(schema: JsonSchema) -> ObjectRule:
    rules = schema._normaliser.values(schema._root).objects
    rule = rules[0] if len(rules) == 1 else None
    if not isinstance(rule, ObjectRule) or rule.checks or rule.witnesses:
        raise ConstraintError(
            "#: XML parameters need one object schema, with no anyOf, oneOf, if or not over the whole of it"
        )
    if rule.implies or rule.low > len(rule.required) or rule.high < ObjectRule().high:
        raise ConstraintError(
            "#: dependentRequired, minProperties and maxProperties cannot be enforced on XML parameters"
        )
    for key in rule.properties:
        if not (is_text(key) and re.fullmatch(KEY_PATTERN, key)):
            raise ConstraintError(f"#/properties: {key!r} cannot be the name of an XML parameter")
    return rule


def _padded(strings: Expression, padding: str) -> Expression:
    """The texts that are one of the strings once a reader has taken `padding` from each end."""
    if strings is ANYTHING or not padding:
        return strings
    pad = literal(padding)
    bare = without(strings, either([concat(pad, ANYTHING), concat(ANYTHING, pad)]))
    return either([sequence([pad, strings, pad]), bare])
