"""Handrail and its peers behind one interface, each on one thread and by its fastest public calls."""

import importlib
import json
import os
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, Literal, NamedTuple

from benchmarks.vocabularies import Tokenizer
from handrail.engine.logits import allocate_mask
from handrail.errors import ConstraintError

Kind = Literal["json_schema", "regex", "lark", "gbnf"]


class Cursor(NamedTuple):
    """One output in progress. The calls are the engine's own, so that a step runs no code of the harness."""

    fill_mask: Callable[[], object]
    advance: Callable[[int], bool]
    is_complete: Callable[[], bool]


Start = Callable[[], Cursor]


class Engine:
    """Fills `bitmask`. `compile` gives a function that starts a new output, or raises one of `refusals`."""

    modules: tuple[str, ...]
    refusals: tuple[type[Exception], ...] = (ValueError,)
    # Whether the engine claims that `advance` refuses every token that the mask bans.
    advance_follows_mask = False
    moves: "Callable[[Engine, Any], Cursor] | None" = None

    def __init__(self, tokenizer: Tokenizer) -> None:
        os.environ["RAYON_NUM_THREADS"] = os.environ["GLRMASK_COMPILE_THREADS"] = "1"
        self.library, *_ = [importlib.import_module(module) for module in self.modules]
        self.bitmask = allocate_mask(1, len(tokenizer.table.tokens))
        started = perf_counter()
        self.vocabulary = self.build_vocabulary(tokenizer)
        self.vocabulary_seconds = perf_counter() - started

    def build_vocabulary(self, tokenizer: Tokenizer) -> Any:
        raise NotImplementedError

    def compile(self, kind: Kind, source: Any) -> Start:
        raise NotImplementedError

    def cursor(self, matcher: Any) -> Cursor:
        raise NotImplementedError

    def fork(self, matcher: Any) -> Any:
        raise NotImplementedError

    def drive(self, matcher: Any) -> Cursor:
        return self.moves(self, matcher) if self.moves else self.cursor(matcher)


def _ordinary_tokens(tokenizer: Tokenizer) -> dict[int, bytes]:
    special_ids = set(tokenizer.table.special_ids)
    tokens = enumerate(tokenizer.table.tokens)
    return {token_id: token for token_id, token in tokens if token and token_id not in special_ids}


class Handrail(Engine):
    modules = ("handrail",)
    refusals = (ConstraintError,)
    advance_follows_mask = True

    def __init__(
        self, tokenizer: Tokenizer, key_order: str = "declared", max_tokens: int | None = None
    ) -> None:
        super().__init__(tokenizer)
        self.key_order = key_order
        self.max_tokens = max_tokens

    def build_vocabulary(self, tokenizer: Tokenizer) -> Any:
        return self.library.Vocabulary.from_tokenizer(tokenizer.native)

    def build(self, kind: Kind, source: Any) -> Any:
        if kind == "json_schema":
            return self.library.json_schema(source, key_order=self.key_order)
        return self.library.regex(source) if kind == "regex" else self.library.grammar(source, syntax=kind)

    def compile(self, kind: Kind, source: Any) -> Start:
        constraint = self.build(kind, source)
        return lambda: self.drive(constraint.matcher(self.vocabulary, self.max_tokens))

    def cursor(self, matcher: Any) -> Cursor:
        return Cursor(
            partial(matcher.fill_mask, self.bitmask, 0), matcher.advance, lambda: matcher.is_complete
        )

    def fork(self, matcher: Any) -> Any:
        return matcher.fork()


class LLGuidance(Engine):
    modules = ("llguidance",)

    def __init__(self, tokenizer: Tokenizer) -> None:
        if tokenizer.split_pattern is None:
            self.modules += ("llguidance.hf",)
        super().__init__(tokenizer)
        self._buffer = (self.bitmask.ctypes.data, self.bitmask.nbytes)

    def build_vocabulary(self, tokenizer: Tokenizer) -> Any:
        if tokenizer.split_pattern is None:
            return self.library.hf.from_tokenizer(tokenizer.native)
        tokens, eos_ids, special_ids = tokenizer.table
        ranks = getattr(tokenizer.native, "_mergeable_ranks", None)
        return self.library.LLTokenizer.from_tiktoken(
            encoder=ranks or {token: token_id for token_id, token in _ordinary_tokens(tokenizer).items()},
            special_tokens={tokens[token_id].decode(): token_id for token_id in special_ids},
            pattern=tokenizer.split_pattern,
            eos_token=eos_ids,
            n_vocab=len(tokens),
        )

    def compile(self, kind: Kind, source: Any) -> Start:
        grammar = self.library.grammar_from(kind, json.dumps(source) if kind == "json_schema" else source)
        matcher = self.library.LLMatcher(self.vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())

        def start() -> Cursor:
            # Unlike a copy, a reset keeps the lexer states built so far.
            if not matcher.reset():
                raise RuntimeError(matcher.get_error())
            return self.drive(matcher)

        return start

    def cursor(self, matcher: Any) -> Cursor:
        fill_mask = partial(matcher.unsafe_compute_mask_ptr, *self._buffer)
        return Cursor(fill_mask, matcher.consume_token, matcher.is_accepting)

    def fork(self, matcher: Any) -> Any:
        return matcher.deep_copy()


class XGrammar(Engine):
    modules = ("xgrammar", "torch")
    refusals = (RuntimeError, ValueError)

    def build_vocabulary(self, tokenizer: Tokenizer) -> Any:
        ordinary = _ordinary_tokens(tokenizer)
        tokens = [ordinary.get(token_id, b"") for token_id in range(len(tokenizer.table.tokens))]
        info = self.library.TokenizerInfo(tokens, stop_token_ids=tokenizer.table.eos_ids)
        return self.library.GrammarCompiler(info, max_threads=1, cache_limit_bytes=1 << 30)

    def compile(self, kind: Kind, source: Any) -> Start:
        import torch

        compiler = self.vocabulary
        if kind == "json_schema":
            compiled = compiler.compile_json_schema(json.dumps(source), strict_mode=False)
        else:
            compiled = getattr(compiler, "compile_grammar" if kind == "gbnf" else f"compile_{kind}")(source)
        bitmask = torch.from_numpy(self.bitmask)

        def start() -> Cursor:
            matcher = self.library.GrammarMatcher(compiled)
            fill_mask = partial(matcher.fill_next_token_bitmask, bitmask)
            return Cursor(fill_mask, matcher.accept_token, matcher.is_completed)

        return start


class GLRMask(Engine):
    modules = ("glrmask",)

    def build_vocabulary(self, tokenizer: Tokenizer) -> Any:
        return self.library.Vocab.from_id_to_bytes(_ordinary_tokens(tokenizer))

    def compile(self, kind: Kind, source: Any) -> Start:
        if kind == "json_schema":
            grammar = self.library.Grammar.from_json_schema(json.dumps(source))
        elif kind == "lark":
            grammar = self.library.Grammar.from_lark(source)
        elif kind == "regex":
            escaped = source.replace("/", r"\/")
            grammar = self.library.Grammar.from_lark(f"start: TEXT\nTEXT: /{escaped}/")
        else:
            raise ValueError("GLRMask does not read GBNF")
        constraint = grammar.compile(self.vocabulary)

        def start() -> Cursor:
            state = constraint.start()
            return Cursor(partial(state.fill_mask, self.bitmask[0]), state.commit_token, state.is_accepting)

        return start


ENGINES: dict[str, Callable[[Tokenizer], Engine]] = {
    "handrail": Handrail,
    "llguidance": LLGuidance,
    "xgrammar": XGrammar,
    "glrmask": GLRMask,
}
