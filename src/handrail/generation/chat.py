"""Keeps what a user typed as text, even where it spells one of the model's special tokens."""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from handrail.engine.vocabulary import Vocabulary
from handrail.generation.backend import Message


class ChatEncoder:
    """Without this, a message that holds `<|im_end|>` could end its own turn and forge another."""

    def __init__(self, vocabulary: Vocabulary, encode: Callable[[str, bool], list[int]]) -> None:
        """`encode(text, is_plain)` recognises special tokens unless the text is plain, and adds none."""
        names = {vocabulary.tokens[token_id].decode(errors="ignore") for token_id in vocabulary.special_ids}
        self._names = re.compile(
            "|".join(re.escape(name) for name in sorted(names) if name.strip()) or "(?!)"
        )
        self._encode = encode

    def encode(self, messages: Sequence[Message], render: Callable[[Sequence[Message]], str]) -> list[int]:
        fence = secrets.token_hex(16)  # no message can foresee it

        def fenced(item: Any) -> Any:
            if isinstance(item, Mapping):
                return {key: fenced(value) for key, value in item.items()}
            if isinstance(item, list):  # content in parts
                return [fenced(part) for part in item]
            return self._names.sub(rf"{fence}\g<0>{fence}", item) if isinstance(item, str) else item

        safe = [fenced(message) if message["role"] in ("user", "tool") else message for message in messages]
        pieces = render(safe).split(fence)
        return [
            token_id for index, piece in enumerate(pieces) for token_id in self._encode(piece, index % 2 == 1)
        ]
