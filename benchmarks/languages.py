"""Model-written text in other languages, to put in place of a corpus's English."""

import json
from pathlib import Path
from typing import Any

from jsonschema.validators import validator_for
from referencing import Registry

SENTENCES: dict[str, list[str]] = json.loads(
    (Path(__file__).with_name("data") / "languages.json").read_text(encoding="utf-8")
)


def in_language(schema: Any, tests: list[dict[str, Any]], language: str) -> list[dict[str, Any]]:
    """The valid instances with each string of several words replaced, where that leaves them valid."""
    text, source = " ".join(SENTENCES[language]), json.dumps(schema)

    def replaced(value: Any) -> Any:
        if isinstance(value, str) and " " in value and json.dumps(value) not in source:
            return (text * (len(value) // len(text) + 2))[len(value) % len(text) :][: len(value)]
        if isinstance(value, dict):
            return {key: replaced(member) for key, member in value.items()}
        return [replaced(item) for item in value] if isinstance(value, list) else value

    kind = validator_for(schema)
    validator = kind(schema, format_checker=kind.FORMAT_CHECKER, registry=Registry())
    candidates = [(test["data"], replaced(test["data"])) for test in tests if test["valid"]]
    return [{"valid": True, "data": new} for old, new in candidates if new != old and validator.is_valid(new)]
