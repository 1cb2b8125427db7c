"""A private copy of the caller's schema, checked to be JSON, and the way to name a place in it."""

from __future__ import annotations

from decimal import Decimal
from math import isfinite
from typing import Any, final

from handrail.constraints.joints import JOINT_SPACING, JointDict, JointList
from handrail.constraints.schema.numbers import TOO_LARGE
from handrail.errors import ConstraintError, LimitError
from handrail.limits import NUMBER_DIGITS, SCHEMA_NESTING, SCHEMA_VALUES


@final
class Source:
    """`documents` maps URIs to other schemas that references may name."""

    def __init__(self, root: object, documents: dict[str, Any]) -> None:
        holder: list[Any] = [root, documents]
        self._holder = holder
        self.dynamic_anchors: list[str] = []
        level: list[Any] = [holder]
        size = 0
        self.depth = -1  # that of the level being copied, then of the deepest
        while level:
            self.depth += 1
            below: list[Any] = []
            for container in level:
                if isinstance(container, dict):
                    for key, value in container.items():
                        if not isinstance(key, str):
                            raise self.error(container, "", f"the key {key!r} is not a string")
                        if not isinstance(value, str):
                            container[key] = self._own(value, container, key, below)
                        elif key == "$dynamicAnchor":
                            self.dynamic_anchors.append(value)
                else:
                    items: list[Any] = container
                    for index, value in enumerate(items):
                        if not isinstance(value, str):
                            items[index] = self._own(value, items, index, below)
                size += len(container)
                if size > SCHEMA_VALUES:
                    raise LimitError(f"the schema holds over {SCHEMA_VALUES:,} values (SCHEMA_VALUES)")
            level = below
            if self.depth >= SCHEMA_NESTING:
                raise LimitError(f"the schema nests over {SCHEMA_NESTING:,} deep (SCHEMA_NESTING)")
        self.root: Any = holder[0]
        self.documents: dict[str, Any] = holder[1]

    def _own(self, value: object, container: object, key: object, below: list[Any]) -> object:
        has_joints = self.depth % JOINT_SPACING == JOINT_SPACING - 1
        if isinstance(value, dict):
            below.append(JointDict(value) if has_joints else dict(value))
        elif isinstance(value, list | tuple):
            below.append(JointList(value) if has_joints else list(value))
        elif value is None or _is_usable_number(value):
            if value is True and key == "$recursiveAnchor":
                self.dynamic_anchors.append("")
            return value
        elif isinstance(value, int) or (isinstance(value, Decimal) and value.is_finite()):
            place = self.pointer(container, "" if container is self._holder else str(key))
            raise LimitError(f"{place}: this number has over {NUMBER_DIGITS} digits (NUMBER_DIGITS)")
        else:
            what = "this number" if isinstance(value, float | Decimal) else f"a {type(value).__name__}"
            raise self.error(container, str(key), f"{what} is not JSON")
        return below[-1]

    def pointer(self, target: object, keyword: str = "") -> str:
        """The JSON pointer of an object or array in the copy, found by search, as only errors need one."""
        pending: list[tuple[str, Any]] = [("#", self._holder[0])]
        pending += [(f"{uri}#", document) for uri, document in self._holder[1].items()]
        seen: set[int] = set()
        for path, value in pending:
            if value is target:
                return _child(path, keyword) if keyword else path
            if isinstance(value, dict | list) and id(value) not in seen:
                seen.add(id(value))
                members = value.items() if isinstance(value, dict) else enumerate(value)
                pending += [
                    (_child(path, str(key)), item) for key, item in members if isinstance(item, dict | list)
                ]
        return "#" if target is self._holder else f"a metaschema's {keyword}"

    def error(self, target: object, keyword: str, problem: str) -> ConstraintError:
        return ConstraintError(
            f"{self.pointer(target, '' if target is self._holder else keyword)}: {problem}"
        )


def _child(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"


def _is_usable_number(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < TOO_LARGE
    if isinstance(value, float):
        return isfinite(value)
    if isinstance(value, Decimal) and value.is_finite():
        return abs(value.adjusted()) < NUMBER_DIGITS and len(value.as_tuple().digits) < NUMBER_DIGITS
    return False
