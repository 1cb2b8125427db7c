"""Handrail as vLLM's structured-output back end."""

from typing import Any

import torch
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import SamplingParams
from vllm.v1.structured_output import (
    StructuredOutputManager,
    backend_guidance,
    backend_outlines,
    backend_xgrammar,
)
from vllm.v1.structured_output.backend_types import (
    StructuredOutputBackend,
    StructuredOutputGrammar,
    StructuredOutputOptions,
)
from vllm.v1.structured_output.request import get_structured_output_key

from handrail.errors import HandrailError
from handrail.hosts.serving import RequestMatcher, build_constraint, read_vocabulary


class Grammar(StructuredOutputGrammar):
    def __init__(self, request: RequestMatcher) -> None:
        self._request = request

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return self._request.accept(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self._request.count_allowed(tokens)]

    def rollback(self, num_tokens: int) -> None:
        self._request.matcher.rollback(num_tokens)

    def fill_bitmask(self, bitmask: torch.Tensor, batch_index: int) -> None:
        self._request.fill_mask(bitmask, batch_index)

    def is_terminated(self) -> bool:
        return self._request.matcher.is_finished

    def reset(self) -> None:
        self._request.matcher.reset()


class Backend(StructuredOutputBackend):
    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        super().__init__(vllm_config, tokenizer, vocab_size)
        self._vocabulary = read_vocabulary(tokenizer, vocab_size)

    def compile_grammar(
        self, request_type: StructuredOutputOptions, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> Grammar:
        config = self.vllm_config.structured_outputs_config
        constraint = build_constraint(
            request_type.name.lower(),
            grammar_spec,
            compact=config.disable_any_whitespace,
            undeclared_keys=not config.disable_additional_properties,
        )
        return Grammar(RequestMatcher(constraint, self._vocabulary, stop_token_ids))

    def destroy(self) -> None:
        """Nothing outlives the object."""


def _validate(sampling_params: SamplingParams, tokenizer: object = None) -> None:
    request_type, source = get_structured_output_key(sampling_params.structured_outputs)
    try:
        build_constraint(request_type.name.lower(), source)
    except HandrailError as error:
        raise VLLMValidationError(str(error)) from error


def _get_backend(manager: StructuredOutputManager, backend_name: str) -> Backend:
    if not manager.backends:
        vocab_size = manager.vllm_config.model_config.get_vocab_size()
        manager.backends["handrail"] = Backend(manager.vllm_config, manager.tokenizer, vocab_size)
    backend: Backend = manager.backends["handrail"]
    return backend


def install() -> None:
    """Take the place of all built-in back ends, since vLLM has no way to register another."""
    StructuredOutputManager._get_backend = _get_backend
    backend_xgrammar.XgrammarBackend = Backend  # Offline beam search builds this itself.
    backend_xgrammar.validate_xgrammar_grammar = _validate
    backend_guidance.validate_guidance_grammar = _validate
    backend_outlines.validate_structured_output_request_outlines = _validate
