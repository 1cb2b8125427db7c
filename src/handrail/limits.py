"""Limits on size and work. Each is far above real use; past one, Handrail raises `LimitError`."""

from typing import Final

SOURCE_CHARACTERS: Final = 10_000_000
"""Characters in one regex, grammar or schema text."""

PATTERN_NESTING: Final = 100
"""Groups inside groups in a regex or grammar rule."""

REPEAT_COUNT: Final = 1_000_000_000
"""The largest number in a counted repeat."""

SCHEMA_VALUES: Final = 1_000_000
"""JSON values in one schema, with its other documents."""

SCHEMA_NESTING: Final = 10_000
"""Arrays and objects inside one another in a schema."""

TEXT_NESTING: Final = 1_000
"""Arrays and objects inside one another in JSON that is read from text: a schema, or an output's value."""

NUMBER_DIGITS: Final = 400
"""Digits in a schema's number, written without an exponent."""

EVALUATING_BRANCHES: Final = 2_000
"""Branches that one `unevaluatedProperties` or `unevaluatedItems` depends on."""

LOGIC_NESTING: Final = 100
"""`$ref`, `allOf` and the like applied to one value, or compositions, inside one another."""

OUTPUT_NESTING: Final = 4_096
"""Arrays and objects inside one another in the output."""

CHECKED_NESTING: Final = 100
"""Nesting in an output value that is compared or checked whole, such as an item under `uniqueItems`."""

SEARCH_STATES: Final = 20_000
"""Automaton states visited to decide whether intersected or negated patterns can still match."""

SEARCH_ATTEMPTS: Final = 1_000
"""Overlapping matches under way at once, in a search of a text for a regex or phrases."""

STEP_WORK: Final = 200_000
"""Parser threads followed to compute one mask or take one token."""

CALL_WORK: Final = 200_000_000
"""Work to build one constraint, one mask or one completion. A unit is a byte of automaton, or 3 ns."""

CACHE_BYTES: Final = 64 << 20
"""Automata shared by all constraints. Each vocabulary keeps as much again in masks."""

TEMPLATE_USES: Final = 10_000
"""Uses of templates in one Lark grammar, those inside other templates included."""

MARKER_CHARACTERS: Final = 256
"""Characters in a marker that ends free text."""

COMPOSED_PARTS: Final = 10_000
"""Parts in one composition, counting each use of a part."""
