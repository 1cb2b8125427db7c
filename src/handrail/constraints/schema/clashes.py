"""Explains an unsatisfiable schema by dropping rules until only those that clash are left."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from handrail.constraints.schema import drafts
from handrail.constraints.schema.reader import Reader
from handrail.constraints.schema.source import Source
from handrail.engine.work import WorkSpent
from handrail.errors import ConstraintError

_SUBSCHEMA_READS = 40_000  # bounds the whole search; past it, more rules are listed than need be
_SHOWN = 8
# Dropping a rule inside one of these can make the schema stricter, so each is kept or dropped whole.
_OPAQUE = {"not", "oneOf", "if", "contains"}
_HOLDERS = {"$defs", "definitions"}

Place = tuple[Any, Any]
"""A dict or list in the schema, and the key or index of a rule in it."""


def _rules(schema: Any) -> list[Place]:
    forms = drafts.FORMS[drafts.UNDECLARED]
    found: list[Place] = []
    pending: list[Place] = [([schema], 0)]
    for holder, key in pending:
        subschema = holder[key]
        if subschema is False:
            found.append((holder, key))
        for keyword, value in subschema.items() if isinstance(subschema, dict) else ():
            form = drafts.SCHEMA_MAP if keyword in _HOLDERS else forms.get(keyword)
            if keyword in _OPAQUE:
                found.append((subschema, keyword))
            elif isinstance(value, list) and (form == drafts.SCHEMA_LIST or keyword == "items"):
                pending += [(value, index) for index in range(len(value))]
            elif isinstance(value, dict) and form == drafts.SCHEMA_MAP:
                pending += [(value, name) for name in value]
            elif form == drafts.SCHEMA or keyword == "items":
                pending.append((subschema, keyword))
            elif form is not None and not keyword.startswith("$"):
                found.append((subschema, keyword))
    return found


def explain(source: Source, is_satisfiable: Callable[[Reader], bool]) -> str:
    """`source` is taken apart on the way."""
    if source.root is False:
        return "the schema is false"
    needed: list[Place] = []
    pending = [[rule for schema in [source.root, *source.documents.values()] for rule in _rules(schema)]]
    reads = 0
    while pending:
        group = pending.pop()
        values = [holder[key] for holder, key in group]
        for holder, key in group:
            _drop(holder, key)
        reader = Reader(source)
        try:
            still_clashes = reads < _SUBSCHEMA_READS and not is_satisfiable(reader)
        except WorkSpent:
            still_clashes, reads = False, _SUBSCHEMA_READS
        except ConstraintError:  # a reference led into what was dropped
            still_clashes = False
        reads += len(reader.subschemas)
        if still_clashes:
            continue
        for (holder, key), value in zip(group, values, strict=True):
            holder[key] = value
        if len(group) == 1 or reads >= _SUBSCHEMA_READS:
            needed += group
        else:
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]
    places = [source.pointer(holder, str(key)) for holder, key in needed[:_SHOWN]]
    more = f" and {len(needed) - _SHOWN} more" if len(needed) > _SHOWN else ""
    return f"no value meets {'all of ' if len(needed) > 1 else ''}{', '.join(places)}{more}"


def _drop(holder: Any, key: Any) -> None:
    if holder[key] is False and key != "const" and key not in _OPAQUE:
        holder[key] = key not in ("uniqueItems", "exclusiveMinimum", "exclusiveMaximum")
    else:
        del holder[key]
