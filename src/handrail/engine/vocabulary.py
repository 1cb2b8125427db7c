"""A model's tokens as bytes."""

from __future__ import annotations

import gc
import operator
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from handrail.engine.phrases import word_chars
from handrail.engine.scanner import Scanner
from handrail.engine.tokenizers import read_pretrained, read_tokenizer
from handrail.engine.trie import SPECIAL_MARK
from handrail.engine.unicode import case_families, python_class
from handrail.errors import VocabularyError

REHEARSALS: list[Callable[[Vocabulary], object]] = []
"""Front ends add one-off work that many of their constraints need, so that no request waits for it."""
_WORTH_REHEARSING = 10_000  # tokens


class Vocabulary:
    """The bytes of each token id. Build it once for a model: it holds the scans that all constraints share.

    A special token never matches text. Its bytes are its name, by which a constraint can ask for it.
    An id with no bytes is never allowed.
    """

    def __init__(
        self, tokens: Iterable[bytes | None], eos_ids: Iterable[int] | int, special_ids: Iterable[int] = ()
    ) -> None:
        self.tokens = [b"" if token is None else token for token in tokens]
        if not set(map(type, self.tokens)) <= {bytes}:
            token = next(index for index, data in enumerate(self.tokens) if type(data) is not bytes)
            raise VocabularyError(f"token {token} is a {type(self.tokens[token]).__name__}, not bytes")
        self.size = len(self.tokens)
        ends = self.checked_ids(eos_ids, "eos_ids")
        if not ends:
            raise VocabularyError("a vocabulary needs an end token: give eos_ids")
        self.end_tokens = ends
        self.eos_ids = sorted(ends)
        self.special_ids = self.checked_ids(special_ids, "special_ids") | ends
        self.special_names = frozenset(self.tokens[token] for token in self.special_ids)
        self.scanner = Scanner(self.tokens, self.special_ids)
        _read_unicode_tables()
        for rehearse in REHEARSALS if self.size >= _WORTH_REHEARSING else []:
            rehearse(self)
        gc.collect(1)  # age these long lists now, or the collector walks them during the first masks

    def checked_ids(self, ids: Iterable[int] | int, name: str) -> frozenset[int]:
        found = frozenset(map(operator.index, ids if isinstance(ids, Iterable) else [ids]))
        for token in found:
            if not 0 <= token < self.size:
                raise VocabularyError(f"{name} holds {token}, but the vocabulary has {self.size} ids")
        return found

    @classmethod
    def from_tokenizer(cls, tokenizer: Any, eos_ids: Iterable[int] | None = None) -> Vocabulary:
        """Read a tokenizer. Asking again for the same one gives the same object, with its scans."""
        ends = None if eos_ids is None else tuple(eos_ids)
        try:
            known = _BY_TOKENIZER.setdefault(tokenizer, {})
        except TypeError:  # it takes no weak reference, so nothing can be kept for it
            known = {}
        key = (ends, len(tokenizer) if hasattr(tokenizer, "__len__") else 0)  # tokens can be added to one
        if key not in known:
            table = read_tokenizer(tokenizer)
            known[key] = cls(table.tokens, table.eos_ids if ends is None else ends, table.special_ids)
        return known[key]

    @classmethod
    def from_pretrained(cls, name: str) -> Vocabulary:
        """Read the tokenizer and end tokens of a model on the hub or in a folder."""
        return cls(*read_pretrained(name))

    def encode(self, data: bytes) -> list[int]:
        """The fewest ordinary tokens that spell `data`, which need not be the model's own choice."""
        tokens = None if SPECIAL_MARK in data else self.scanner.trie.encode(data, frozenset())
        if tokens is None:
            raise VocabularyError(f"the vocabulary cannot spell {data!r}")
        return tokens

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tokens, self.eos_ids, self.special_ids)

    def __repr__(self) -> str:
        return f"Vocabulary({self.size} tokens, eos_ids={self.eos_ids})"


def _read_unicode_tables() -> None:
    """Once for the process, and better while a model loads than in the first request that needs them."""
    word_chars()
    case_families()
    python_class("d")
    python_class("s")


_BY_TOKENIZER: WeakKeyDictionary[Any, dict[object, Vocabulary]] = WeakKeyDictionary()
