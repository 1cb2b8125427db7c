"""A GGUF model run by llama.cpp, behind the model interface. It needs no torch."""

import weakref
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp
import numpy as np
from jinja2 import TemplateError
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from numpy.typing import NDArray

from handrail.engine.vocabulary import Vocabulary
from handrail.errors import ModelError, RequestError
from handrail.generation.backend import Logits, Message, Query, Tool
from handrail.generation.chat import ChatEncoder

# The cache is allocated up front, and at a long-context model's full length it would not fit in memory.
_CONTEXT_LIMIT = 32_768
_BATCH_TOKENS = 512
_SEQUENCES = 64
# Each sequence of a recurrent model has a state of its own, of many megabytes.
_RECURRENT_SEQUENCES = 8
_DRAFT_CAPACITY = 16
_CACHE_IS_FULL = 1

_Ids = NDArray[np.int32]
_NO_IDS: _Ids = np.empty(0, np.int32)


class LlamaCppBackend:
    def __init__(self, path: str, device: str | None, dtype: str | None) -> None:
        if dtype not in (None, "auto"):
            raise ModelError("a GGUF file fixes its own number format, so leave dtype out")
        if device not in (None, "cpu") and not llama_cpp.llama_supports_gpu_offload():
            raise ModelError(f"cannot use {device}: llama-cpp-python was built for the CPU only")
        layers = 0 if device == "cpu" else -1
        try:
            # Its own context holds a single sequence, so it is kept tiny and left unused.
            self._llama = llama_cpp.Llama(path, n_ctx=32, n_gpu_layers=layers, verbose=False)
        except (TemplateError, ValueError) as error:
            raise ModelError(f"cannot load the model {path!r}: {error}") from error
        self.name = Path(path).stem
        self.vocabulary = Vocabulary.from_tokenizer(self._llama)
        self.context_length: int = min(llama_cpp.llama_model_n_ctx_train(self._llama.model), _CONTEXT_LIMIT)
        self._cache = _Cache(self._llama, self.context_length)
        self.draft_capacity = _DRAFT_CAPACITY if self._cache.can_rewind else 0
        self._chat = ChatEncoder(self.vocabulary, self._encode)
        self._formatter = None
        if template := self._llama.metadata.get("tokenizer.chat_template"):
            ends = (self._llama.token_eos(), self._llama.token_bos())
            names = [self.vocabulary.tokens[token_id].decode() if token_id >= 0 else "" for token_id in ends]
            self._formatter = Jinja2ChatFormatter(template, *names)

    def encode(self, text: str) -> list[int]:
        return self._encode(text, True)

    def encode_chat(self, messages: Sequence[Message], tools: Sequence[Tool] | None) -> list[int]:
        if self._formatter is not None:
            return self._chat.encode(messages, partial(_render, self._formatter, tools=tools))
        if len(messages) > 1 or tools or not isinstance(messages[0].get("content"), str):
            raise RequestError(f"{self.name} has no chat template, so the prompt must be one string")
        return list(self._llama.tokenize(messages[0]["content"].encode(), add_bos=True))

    def forward(self, queries: Sequence[Query]) -> list[Logits]:
        return self._cache.answer(queries)

    def forget(self) -> None:
        self._cache.clear()

    def _encode(self, text: str, is_plain: bool) -> list[int]:
        return list(self._llama.tokenize(text.encode(), add_bos=False, special=not is_plain))


def _render(formatter: Any, messages: Sequence[Message], tools: Sequence[Tool] | None) -> str:
    try:
        return str(formatter(messages=list(messages), tools=list(tools) if tools else None).prompt)
    except (TemplateError, TypeError, ValueError) as error:
        raise RequestError(f"the model's chat template refused the messages: {error}") from error


class _Entry(NamedTuple):
    """A token to compute, and where its logits go if they are wanted."""

    sequence: int
    position: int
    token_id: int
    destination: Logits | None


class _CacheFull(Exception):
    pass


class _Cache:
    """Recent sequences in one llama.cpp context. They share the cells of a common prefix."""

    def __init__(self, llama: Any, length: int) -> None:
        is_hybrid = getattr(llama, "_is_hybrid", False)
        self.can_rewind = not (llama_cpp.llama_model_is_recurrent(llama.model) or is_hybrid)
        count = _SEQUENCES if self.can_rewind else _RECURRENT_SEQUENCES
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_batch, params.n_seq_max = length, _BATCH_TOKENS, count
        params.n_threads = params.n_threads_batch = llama.n_threads
        params.kv_unified = params.swa_full = True
        self._context = llama_cpp.llama_init_from_model(llama.model, params)
        if not self._context:
            raise ModelError(f"llama.cpp could not allocate a context of {length} tokens")
        self._batch = llama_cpp.llama_batch_init(_BATCH_TOKENS, 0, 1)
        weakref.finalize(self, _free, self._context, self._batch, llama)
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._width: int = llama.n_vocab()
        # The tokens of each sequence id, the least recently used first.
        self._sequences = OrderedDict.fromkeys(range(count), _NO_IDS)

    def clear(self) -> None:
        llama_cpp.llama_memory_clear(self._memory, True)
        self._sequences = OrderedDict.fromkeys(range(len(self._sequences)), _NO_IDS)

    def answer(self, queries: Sequence[Query]) -> list[Logits]:
        try:
            return self._answer(queries)
        except BaseException as error:
            # What was recorded may not have been computed.
            self.clear()
            if not isinstance(error, _CacheFull):
                raise
            if len(queries) == 1 and len(queries[0].tokens) > llama_cpp.llama_n_ctx(self._context):
                raise ModelError("the text is longer than the model's context") from None
        if len(queries) == 1:
            return self._answer(queries)
        return [logits for query in queries for logits in self.answer([query])]

    def _answer(self, queries: Sequence[Query]) -> list[Logits]:
        answers = [np.empty((query.rows, self._width), np.float32) for query in queries]
        entries: list[_Entry] = []
        # What each sequence in `entries` really has in the cache until they are computed.
        pending: dict[int, _Ids] = {}
        for (tokens, rows), logits in zip(queries, answers, strict=True):
            first_wanted = len(tokens) - rows
            ids = np.array(tokens, np.int32)
            sequence, cached = self._claim(ids[:first_wanted], pending)
            pending[sequence] = ids[:cached]
            self._sequences[sequence] = ids
            self._sequences.move_to_end(sequence)
            for position in range(cached, len(tokens)):
                destination = logits[position - first_wanted] if position >= first_wanted else None
                entries.append(_Entry(sequence, position, tokens[position], destination))
            # A new prompt is computed at once, so that the queries after this one can share it.
            if first_wanted - cached > _DRAFT_CAPACITY or len(pending) == len(self._sequences):
                self._compute(entries)
                entries, pending = [], {}
        self._compute(entries)
        return answers

    def _claim(self, prefix: _Ids, pending: dict[int, _Ids]) -> tuple[int, int]:
        """Return a free sequence that now holds as much of `prefix` as could be had, and that length."""
        computed = self._sequences | pending
        shared = {sequence: _shared_length(tokens, prefix) for sequence, tokens in computed.items()}
        if not self.can_rewind:
            shared = {
                sequence: length * (length == len(computed[sequence])) for sequence, length in shared.items()
            }
        source = max(shared, key=lambda sequence: (shared[sequence], -len(computed[sequence])))
        length = shared[source]
        if source not in pending and length == len(computed[source]):
            return source, length
        target = next(sequence for sequence in self._sequences if sequence not in pending)
        if target == source:
            llama_cpp.llama_memory_seq_rm(self._memory, target, length, -1)
        else:
            llama_cpp.llama_memory_seq_rm(self._memory, target, 0, -1)
            if length:
                llama_cpp.llama_memory_seq_cp(self._memory, source, target, 0, length)
        return target, length

    def _compute(self, entries: list[_Entry]) -> None:
        batch = self._batch
        for start in range(0, len(entries), _BATCH_TOKENS):
            chunk = entries[start : start + _BATCH_TOKENS]
            batch.n_tokens = len(chunk)
            for index, entry in enumerate(chunk):
                batch.token[index], batch.pos[index] = entry.token_id, entry.position
                batch.n_seq_id[index], batch.seq_id[index][0] = 1, entry.sequence
                batch.logits[index] = entry.destination is not None
            if status := llama_cpp.llama_decode(self._context, batch):
                raise (
                    _CacheFull
                    if status == _CACHE_IS_FULL
                    else ModelError(f"llama.cpp failed with status {status}")
                )
            for index, entry in enumerate(chunk):
                if entry.destination is not None:
                    logits = llama_cpp.llama_get_logits_ith(self._context, index)
                    entry.destination[:] = np.ctypeslib.as_array(logits, (self._width,))


def _shared_length(first: _Ids, second: _Ids) -> int:
    length = min(len(first), len(second))
    differences = (first[:length] != second[:length]).nonzero()[0]
    return int(differences[0]) if len(differences) else length


def _free(context: Any, batch: Any, llama: Any) -> None:
    """Holds on to `llama`, whose model must outlive the context."""
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
