"""SGLang's grammar back end `handrail`."""

import copy
import dataclasses
from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import (
    BaseGrammarBackend,
    BaseGrammarObject,
    GrammarStats,
    InvalidGrammarObject,
)
from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from handrail.engine.logits import apply_mask_unchecked
from handrail.engine.vocabulary import Vocabulary
from handrail.errors import HandrailError
from handrail.hosts.serving import RequestMatcher, build_constraint, read_vocabulary

_ANY_JSON = "$$ANY$$"


class _Masks:
    """SGLang asks both the back end and its grammars for these."""

    @staticmethod
    def allocate_vocab_mask(vocab_size: int, batch_size: int, device: object) -> torch.Tensor:
        shape = (batch_size, (vocab_size + 31) // 32)
        return torch.full(shape, -1, dtype=torch.int32, device="cpu", pin_memory=torch.cuda.is_available())

    @staticmethod
    def reset_vocab_mask(vocab_mask: torch.Tensor) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: torch.Tensor, device: str | torch.device) -> torch.Tensor:
        return vocab_mask.to(device, non_blocking=True)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        apply_mask_unchecked(logits, vocab_mask)


class Grammar(_Masks, BaseGrammarObject):
    def __init__(self, request: RequestMatcher, stats: GrammarStats) -> None:
        super().__init__()
        self._request = request
        self.grammar_stats = stats

    def add_stop_tokens(self, token_ids: Iterable[int]) -> None:
        """Before the first token, learn of the request's own stop tokens."""
        request = self._request
        self._request = RequestMatcher(
            request.constraint, request.vocabulary, {*request.stop_ids, *token_ids}
        )

    def accept_token(self, token: int) -> None:
        if not self.is_terminated() and not self.try_accept_tokens([token]):
            raise ValueError(f"token {token} is not allowed; expected {self._request.matcher.expected()}")

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self.is_terminated() or not self._request.accept(tokens):
            return False
        if tokens:
            self.current_token = tokens[-1]
        return True

    def rollback(self, k: int) -> None:
        self._request.matcher.rollback(k)

    def is_terminated(self) -> bool:
        return self._request.matcher.is_finished

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self._request.fill_mask(vocab_mask, idx)

    def copy(self) -> "Grammar":
        """Return the grammar at its start, as SGLang's cache expects."""
        request = copy.copy(self._request)
        request.matcher = request.matcher.fork()
        request.matcher.reset()
        return Grammar(
            request, dataclasses.replace(self.grammar_stats, is_cache_hit=True, tree_traversal_time=[])
        )


class Backend(_Masks, BaseGrammarBackend):
    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(self, vocabulary: Vocabulary, compact: bool) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._compact = compact

    def dispatch_json(self, key_string: str) -> BaseGrammarObject:
        return self._compile("json", True if key_string == _ANY_JSON else key_string)

    def dispatch_regex(self, key_string: str) -> BaseGrammarObject:
        return self._compile("regex", key_string)

    def dispatch_ebnf(self, key_string: str) -> BaseGrammarObject:
        return self._compile("grammar", key_string)

    def dispatch_structural_tag(self, key_string: str) -> BaseGrammarObject:
        return self._compile("structural_tag", key_string)

    def _compile(self, kind: str, source: object) -> BaseGrammarObject:
        try:
            constraint = build_constraint(kind, source, compact=self._compact)
            request = RequestMatcher(constraint, self._vocabulary, None)
        except HandrailError as error:
            return InvalidGrammarObject(str(error))
        return Grammar(request, GrammarStats(dispatch_type=kind))


def create_backend(
    server_args: object, tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int] | None
) -> BaseGrammarBackend:
    serving = get_serving()
    if serving.constrained_json_whitespace_pattern or serving.constrained_json_max_whitespace_cnt is not None:
        raise HandrailError(
            "the handrail back end bounds whitespace itself, and takes no pattern or count for it"
        )
    eos_ids = [*(eos_token_ids or ()), *(getattr(tokenizer, "additional_stop_token_ids", None) or ())]
    vocabulary = read_vocabulary(tokenizer, vocab_size, eos_ids)
    backend = Backend(vocabulary, serving.constrained_json_disable_any_whitespace)
    _pass_on_stop_tokens()
    # SGLang wraps only its own back ends so that they wait for the reasoning to end.
    if serving.reasoning_parser:
        parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
        if parser.detector.get_think_end_token_ids(tokenizer):
            return ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)
    return backend


@cache
def _pass_on_stop_tokens() -> None:
    """A back end never sees a request, so extend the step at which SGLang fits a grammar to one."""
    configure = GrammarManager._apply_request_reasoning_config

    def configure_with_stop_tokens(manager: GrammarManager, request: Any) -> None:
        configure(manager, request)
        grammar = getattr(request.grammar, "grammar", request.grammar)  # inside a reasoning wrapper, if any
        if isinstance(grammar, Grammar) and request.sampling_params.stop_token_ids:
            try:
                grammar.add_stop_tokens(request.sampling_params.stop_token_ids)
            except HandrailError as error:
                request.set_finish_with_abort(f"The stop tokens conflict with the grammar: {error}")

    GrammarManager._apply_request_reasoning_config = configure_with_stop_tokens
