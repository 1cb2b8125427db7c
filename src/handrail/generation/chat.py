"""Keeps what a user typed as text, even where it spells one of the model's special tokens."""

import re
import secrets
from collections.abc import Callable, Sequence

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

        def fenced(message: Message) -> Message:
            if message["role"] not in ("user", "tool") or not isinstance(message.get("content"), str):
                return message
            return {**message, "content": self._names.sub(rf"{fence}\g<0>{fence}", message["content"])}

        pieces = render([fenced(message) for message in messages]).split(fence)
        return [
            token_id for index, piece in enumerate(pieces) for token_id in self._encode(piece, index % 2 == 1)
        ]
