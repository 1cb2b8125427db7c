"""Checks the syntax of every reachable subschema, and turns it into a node."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, Final, NoReturn, final

from handrail.constraints.regex_syntax import parse_ecma_search
from handrail.constraints.schema import drafts, nodes
from handrail.constraints.schema.drafts import DRAFT_7, DRAFT_2020, UNDECLARED
from handrail.constraints.schema.nodes import (
    ANY_VALUE,
    NO_VALUE,
    TYPE_BITS,
    TYPED,
    AllOf,
    AnyOf,
    Condition,
    Enumerated,
    Node,
    OneOf,
    Subschema,
    negation,
)
from handrail.constraints.schema.normalise import Given
from handrail.constraints.schema.objects import with_keys
from handrail.constraints.schema.references import Scope, declared_draft
from handrail.constraints.schema.source import Source
from handrail.constraints.schema.unevaluated import rewrite_items, rewrite_properties
from handrail.constraints.schema.values import only_object
from handrail.engine.expression import UNBOUNDED
from handrail.engine.work import spend
from handrail.errors import ConstraintError, LimitError
from handrail.limits import LOGIC_NESTING

_EXPECTED: Final = {
    drafts.SCHEMA_LIST: "a list of schemas",
    drafts.SCHEMA_MAP: "an object of schemas",
    drafts.COUNT: "a whole number, 0 or more",
    drafts.NUMBER: "a number",
    drafts.TEXT: "a string",
    drafts.FLAG: "true or false",
    drafts.NAMES: "a list of strings",
}
_READING_WORK: Final = 1_000
_REFERENCES: Final = ("$ref", "$dynamicRef", "$recursiveRef")


def _is_number(value: object) -> bool:
    return not isinstance(value, bool) and isinstance(value, int | float | Decimal)


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


@final
class Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.subschemas: list[Subschema] = []
        self._scopes: list[Scope] = []
        self._targets: dict[object, Node] = {}

    def read(self) -> Node:
        source = self.source
        scope = Scope(source, declared_draft(source, source.root), None, source.root)
        if not isinstance(source.root, dict | bool):
            raise ConstraintError("a schema must be an object, true or false")
        root = self._target(source.root, scope, source.root, "")
        for index, node in enumerate(self.subschemas):  # grows as it goes
            self._fill(node, self._scopes[index])
        self._check_logic_nesting()
        for node in self.subschemas:
            if "unevaluatedProperties" in node.keywords or "unevaluatedItems" in node.keywords:
                self._rewrite_unevaluated(node)
        return root

    def _fail(self, schema: object, keyword: str, problem: str) -> NoReturn:
        raise self.source.error(schema, keyword, problem)

    def _target(self, schema: object, scope: Scope, holder: object, keyword: str) -> Node:
        """The node for the target of a reference: one for each, so that recursion closes."""
        key = id(schema) if scope.signature is None else (id(schema), scope.signature)
        node = self._targets.get(key)
        if node is None:
            node = self._targets[key] = self._node(schema, scope, holder, keyword, False)
        return node

    def _referenced(self, schema: dict[str, Any], keyword: str, scope: Scope) -> Node:
        if not isinstance(schema[keyword], str):
            self._fail(schema, keyword, "must be a string")
        target, target_scope = scope.resolve(schema, keyword)
        return self._target(target, target_scope, schema, keyword)

    def _node(self, schema: object, scope: Scope, holder: object, keyword: str, follows: bool = True) -> Node:
        if not isinstance(schema, dict):
            if not isinstance(schema, bool):
                self._fail(holder, keyword, "a schema must be an object, true or false")
            return ANY_VALUE if schema else NO_VALUE
        scope = scope.enter(schema)
        if scope.signature is not None:  # it is read again in each dynamic scope
            spend(_READING_WORK)
        known = 0
        for name in schema:
            if name in scope.forms:
                known += 1
        if follows and "$ref" in schema and (known == 1 or scope.draft <= DRAFT_7):
            return self._referenced(schema, "$ref", scope)
        if known == 0 or (known == 1 and "type" in schema):
            return TYPED[self._types(schema, scope)]
        if (
            known == 1 and "const" in schema and "const" in scope.forms
        ):  # as in a long list of labelled values
            return Enumerated([schema["const"]])
        node = Subschema(schema)
        self.subschemas.append(node)
        self._scopes.append(scope)
        return node

    def _types(self, schema: dict[str, Any], scope: Scope) -> int:
        if "type" not in schema:
            return nodes.ALL_TYPES
        given = schema["type"]
        types = nodes.NULL if scope.draft == UNDECLARED and schema.get("nullable") is True else 0
        for name in given if isinstance(given, list) else [given]:
            if not isinstance(name, str):
                self._fail(schema, "type", "must be a string or a list of strings")
            if name not in TYPE_BITS:
                self._fail(schema, "type", f"{name!r} is not a JSON type")
            types |= TYPE_BITS[name]
        return types

    def _fill(self, node: Subschema, scope: Scope) -> None:
        schema, keywords = node.source, node.keywords
        if scope.draft <= DRAFT_7 and "$ref" in schema:
            node.parts.append(self._referenced(schema, "$ref", scope))
            return
        node.types = self._types(schema, scope)
        for keyword, value in schema.items():
            form = scope.forms.get(keyword)
            if form is None or keyword == "type":
                continue
            if form == drafts.OTHER:
                self._read_irregular(node, keyword, value, scope)
            elif keyword in _REFERENCES:
                node.parts.append(self._referenced(schema, keyword, scope))
            elif keyword == "allOf":
                node.parts += self._read(schema, keyword, value, form, scope)
            elif keyword == "anyOf" or keyword == "oneOf":
                members = self._read(schema, keyword, value, form, scope)
                node.parts.append(AnyOf(members) if keyword == "anyOf" else OneOf(members))
            elif keyword == "not":
                node.parts.append(negation(self._node(value, scope, schema, keyword)))
            elif keyword == "dependentSchemas":
                for key, needed in self._read(schema, keyword, value, form, scope).items():
                    node.parts.append(_dependent(key, needed))
            else:
                keywords[keyword] = self._read(schema, keyword, value, form, scope)
        if "if" in keywords:
            condition = keywords["if"]
            holds = AllOf([Condition([condition]), keywords.get("then", ANY_VALUE)])
            node.parts.append(AnyOf([holds, AllOf([keywords.get("else", ANY_VALUE), negation(condition)])]))
        if "additionalItems" in keywords and isinstance(schema.get("items"), list):
            keywords["items"] = keywords["additionalItems"]
        if "contains" in keywords and scope.draft >= DRAFT_2020:
            keywords["evaluates"] = True

    def _read(self, schema: dict[str, Any], keyword: str, value: Any, form: int, scope: Scope) -> Any:
        if form == drafts.SCHEMA:
            return self._node(value, scope, schema, keyword)
        if form == drafts.SCHEMA_MAP and isinstance(value, dict):
            if keyword == "patternProperties":
                for pattern in value:
                    self._check_pattern(value, pattern, pattern)
            return {key: self._node(member, scope, value, key) for key, member in value.items()}
        if form == drafts.SCHEMA_LIST and isinstance(value, list):
            return [self._node(member, scope, value, str(index)) for index, member in enumerate(value)]
        if form == drafts.COUNT and _is_number(value) and value >= 0 and value == int(value):
            return min(int(value), UNBOUNDED)
        if form == drafts.NUMBER and _is_number(value):
            if keyword == "multipleOf" and value <= 0:
                self._fail(schema, keyword, "must be above 0")
            return value
        if form == drafts.TEXT and isinstance(value, str):
            if keyword == "pattern":
                self._check_pattern(schema, keyword, value)
            return value
        if form == drafts.NAMES and _is_names(value):
            return value
        if isinstance(value, bool) and (form == drafts.FLAG or keyword.startswith("exclusive")):
            return value
        self._fail(schema, keyword, f"must be {_EXPECTED[form]}")

    def _check_pattern(self, holder: object, keyword: str, pattern: str) -> None:
        try:
            parse_ecma_search(pattern).is_live()
        except ConstraintError as error:
            raise type(error)(f"{self.source.pointer(holder, keyword)}: {error}") from None

    def _read_irregular(self, node: Subschema, keyword: str, value: Any, scope: Scope) -> None:
        schema = node.source
        if keyword == "const" or keyword == "enum":
            if keyword == "enum" and not isinstance(value, list):
                self._fail(schema, keyword, "must be a list")
            node.parts.append(Enumerated(value if keyword == "enum" else [value]))
        elif keyword == "items" and not isinstance(value, list):
            node.keywords["items"] = self._node(value, scope, schema, keyword)
        elif keyword == "items":
            if "prefixItems" in schema and "prefixItems" in scope.forms or scope.draft == DRAFT_2020:
                self._fail(schema, keyword, "must be one schema; a tuple goes in prefixItems")
            node.keywords["prefixItems"] = self._read(schema, keyword, value, drafts.SCHEMA_LIST, scope)
        elif not isinstance(value, dict):
            self._fail(schema, keyword, "must be an object")
        else:
            for key, needed in value.items():
                if keyword == "dependencies" and not isinstance(needed, list):
                    node.parts.append(_dependent(key, self._node(needed, scope, value, key)))
                else:
                    names = self._read(value, key, needed, drafts.NAMES, scope)
                    node.keywords.setdefault("dependentRequired", []).append((key, names))

    def _check_logic_nesting(self) -> None:
        """Refuse loops that never reach a member of the value, and chains too long to recurse over."""
        heights: dict[Node, int] = {}
        for node in self.subschemas:
            if node.parts or "propertyNames" in node.keywords:
                self._height(node, node, heights, 0)

    def _height(self, node: Node, near: Subschema, heights: dict[Node, int], depth: int) -> int:
        height = heights.get(node)
        if height is None and depth <= LOGIC_NESTING:
            heights[node] = -1
            height = 0
            operands = node.operands()
            if isinstance(node, Subschema):
                near = node
                if "propertyNames" in node.keywords:
                    operands = operands + [node.keywords["propertyNames"]]
            for operand in operands:
                height = max(height, 1 + self._height(operand, near, heights, depth + 1))
            heights[node] = height
        if height == -1:
            self._fail(near.source, "", "its references loop without ever going into the value")
        if height is None or height > LOGIC_NESTING:
            place = self.source.pointer(near.source)
            raise LimitError(
                f"{place}: over {LOGIC_NESTING} schemas apply one inside another (LOGIC_NESTING)"
            )
        return height

    def _rewrite_unevaluated(self, node: Subschema) -> None:
        try:
            if "unevaluatedProperties" in node.keywords:
                node.parts.append(rewrite_properties(node))
            if "unevaluatedItems" in node.keywords:
                node.parts.append(rewrite_items(node))
        except LimitError as error:
            raise LimitError(f"{self.source.pointer(node.source)}: what is unevaluated: {error}") from None


def _dependent(key: str, needed: Node) -> Node:
    present = Given(only_object(with_keys({key: ANY_VALUE}, [key])))
    return AnyOf([AllOf([present, Condition([needed])]), negation(present)])
