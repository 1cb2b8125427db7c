"""The record of one step: what the model wanted, and what the mask left of it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Candidate:
    """A token's probability before and after the mask, both at temperature 1."""

    token_id: int
    token: bytes
    is_end: bool
    is_allowed: bool
    raw_probability: float
    masked_probability: float

    @property
    def text(self) -> str:
        """The token for display. Part of a character is spelled as `\\xe2`, and an end token by its name."""
        return self.token.decode(errors="backslashreplace")

    @property
    def output(self) -> bytes:
        """What the token adds to the text."""
        return b"" if self.is_end else self.token


@dataclass(frozen=True, slots=True)
class Step(Candidate):
    """The token taken at one step.

    `candidates` holds the model's likeliest tokens and the likeliest allowed ones, by raw probability.
    """

    allowed_mass: float
    candidates: tuple[Candidate, ...]
    is_forced_by_budget: bool

    @property
    def banned_choice(self) -> Candidate | None:
        """The model's own first choice, if the mask or backtracking refused it."""
        return next((first for first in self.candidates[:1] if not first.is_allowed), None)
