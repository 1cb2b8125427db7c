"""A model that says what it is told to, a byte at a time."""

import threading
import time

import numpy as np

from handrail.engine.vocabulary import Vocabulary
from handrail.generation.model import Model

END = 256
WANTED, OTHER = 30.0, 0.0  # logits


class Parrot:
    """Repeats the first user message. `a||b` means "a", and then "b" once the assistant has spoken.

    At a `?` it takes a, b or c by chance, at a `~` it writes x for ever, and led off its script it ends.
    """

    name = "parrot"
    context_length = 2048
    draft_capacity = 0

    def __init__(self):
        self.vocabulary = Vocabulary([*(bytes([byte]) for byte in range(256)), b"<end>"], [END], [END])
        self.prompts = []
        self.widths = []  # of each pass
        self.is_open = threading.Event()  # passes wait while this is clear
        self.is_open.set()

    def encode(self, text):
        return list(text.encode())

    def encode_chat(self, messages, tools):
        self.prompts.append(messages)
        scripts = next(message["content"] for message in messages if message["role"] == "user").split("||")
        spoken = sum(message["role"] == "assistant" for message in messages)
        return [*scripts[min(spoken, len(scripts) - 1)].encode(), END]

    def forward(self, queries):
        self.is_open.wait()
        self.widths.append(len(queries))
        rows = [self._row(query.tokens)[None] for query in queries]
        if any(ord("~") in query.tokens for query in queries):
            time.sleep(0.005)  # slow enough for a test to act in the middle
        return rows

    def forget(self):
        pass

    def _row(self, tokens):
        split = tokens.index(END)
        script, written = bytes(tokens[:split]), bytes(tokens[split + 1 :])
        if b"~" in script:
            script = script.partition(b"~")[0] + b"x" * (len(written) + 1)
        is_on_script = all(want in (got, ord("?")) for want, got in zip(script, written, strict=False))
        wanted = script[len(written) : len(written) + 1] if is_on_script else b""
        row = np.full(END + 1, OTHER, np.float32)
        row[128:END] = -WANTED
        row[list(b"abc") if wanted == b"?" else list(wanted) or END] = WANTED
        return row


def parrot_model():
    return Model(Parrot())
