"""Which keywords each draft knows, and what form their values take."""

import re
from typing import Final

DRAFT_4: Final = 4
DRAFT_6: Final = 6
DRAFT_7: Final = 7
DRAFT_2019: Final = 2019
DRAFT_2020: Final = 2020
UNDECLARED: Final = 9999
"""No `$schema`: 2020-12, and also every older spelling that does not clash with it."""

SCHEMA: Final = 1
SCHEMA_LIST: Final = 2
SCHEMA_MAP: Final = 3
COUNT: Final = 4
NUMBER: Final = 5
TEXT: Final = 6
FLAG: Final = 7
NAMES: Final = 8
OTHER: Final = 9

# form, first draft, last draft, keywords
_TABLE: Final = [
    (SCHEMA, DRAFT_4, DRAFT_2020, "additionalProperties not"),
    (SCHEMA, DRAFT_4, DRAFT_2019, "additionalItems"),
    (SCHEMA, DRAFT_6, DRAFT_2020, "contains propertyNames"),
    (SCHEMA, DRAFT_7, DRAFT_2020, "if then else"),
    (SCHEMA, DRAFT_2019, DRAFT_2020, "unevaluatedItems unevaluatedProperties"),
    (SCHEMA_LIST, DRAFT_4, DRAFT_2020, "allOf anyOf oneOf"),
    (SCHEMA_LIST, DRAFT_2020, DRAFT_2020, "prefixItems"),
    (SCHEMA_MAP, DRAFT_4, DRAFT_2020, "properties patternProperties"),
    (SCHEMA_MAP, DRAFT_2019, DRAFT_2020, "dependentSchemas"),
    (COUNT, DRAFT_4, DRAFT_2020, "minLength maxLength minItems maxItems minProperties maxProperties"),
    (COUNT, DRAFT_2019, DRAFT_2020, "minContains maxContains"),
    (NUMBER, DRAFT_4, DRAFT_2020, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
    (TEXT, DRAFT_4, DRAFT_2020, "pattern format $ref"),
    (TEXT, DRAFT_2019, DRAFT_2019, "$recursiveRef"),
    (TEXT, DRAFT_2020, DRAFT_2020, "$dynamicRef"),
    (FLAG, DRAFT_4, DRAFT_2020, "uniqueItems"),
    (NAMES, DRAFT_4, DRAFT_2020, "required"),
    (OTHER, DRAFT_4, DRAFT_2020, "type enum items"),
    (OTHER, DRAFT_4, DRAFT_7, "dependencies"),
    (OTHER, DRAFT_6, DRAFT_2020, "const"),
    (OTHER, DRAFT_2019, DRAFT_2020, "dependentRequired"),
]
FORMS: Final = {
    draft: {
        keyword: form
        for form, first, last, keywords in _TABLE
        if first <= draft <= last or draft == UNDECLARED
        for keyword in keywords.split()
    }
    for draft in (DRAFT_4, DRAFT_6, DRAFT_7, DRAFT_2019, DRAFT_2020, UNDECLARED)
}
_OFFICIAL: Final = re.compile(r"https?://json-schema\.org/(?:draft-0(\d)|draft/(\d{4})-\d\d)/")


def draft_named(uri: str, default: int) -> int:
    """The draft that a `$schema` names, which may be one that `FORMS` lacks."""
    match = _OFFICIAL.match(uri)
    if match is None:
        return default
    draft = int(match[1] or match[2])
    return DRAFT_4 if draft == 5 else draft  # draft 5 changed no keyword
