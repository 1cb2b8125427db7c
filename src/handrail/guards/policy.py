"""Reading a policy from a TOML file."""

import difflib
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from handrail.errors import PolicyError
from handrail.guards.rules import Rule

_RULE_KEYS = [field.name for field in fields(Rule)]


def read_policy(path: Path) -> tuple[list[Rule], bool]:
    """Gives the file's rules and its `early_release` setting."""
    try:
        document = tomllib.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"not valid TOML: {error}") from error
    _refuse_unknown(document, ["rule", "early_release"], "top level")
    early_release = document.get("early_release", False)
    if not isinstance(early_release, bool):
        raise PolicyError("key 'early_release': must be true or false")
    tables = document.get("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise PolicyError("key 'rule': start each rule with [[rule]], in double brackets")
    return [_rule(table, number, path.parent) for number, table in enumerate(tables, 1)], early_release


def _rule(table: dict[str, Any], number: int, folder: Path) -> Rule:
    name = table.get("name")
    place = f"rule {name if isinstance(name, str) else number!r}"
    _refuse_unknown(table, _RULE_KEYS, place)
    if not isinstance(name, str):
        raise PolicyError(f"{place}, key 'name': {'is missing' if name is None else 'must be a string'}")
    if isinstance(table.get("regex"), str) and "\b" in table["regex"]:
        raise PolicyError(
            f"{place}, key 'regex': TOML reads \\b in double quotes as a backspace; use single quotes"
        )
    schema = table.get("schema")
    if isinstance(schema, str) and not schema.lstrip().startswith("{"):
        try:
            table["schema"] = _read(folder / schema)
        except PolicyError as error:
            raise PolicyError(f"{place}, key 'schema': {schema}: {error}") from error
    return Rule(**table)


def _refuse_unknown(keys: Iterable[str], known: list[str], place: str) -> None:
    for key in keys:
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(known)}"
            raise PolicyError(f"{place}, key {key!r}: unknown key; {hint}")


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise PolicyError(f"the file is not UTF-8 (byte {error.start}); save it as UTF-8") from error
    except (OSError, ValueError) as error:
        raise PolicyError(f"cannot read the file: {getattr(error, 'strerror', error)}") from error
