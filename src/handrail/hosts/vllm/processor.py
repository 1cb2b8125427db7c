"""Handrail as a vLLM logits processor. A request asks for it with arguments named `handrail_*`."""

import logging
import operator
from functools import reduce
from typing import Any

import torch
from vllm.reasoning import ReasoningParserManager
from vllm.sampling_params import SamplingParams
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.worker.gpu.sample import logits_processor

from handrail.constraints.base import Constraint
from handrail.engine.logits import Bitmask, allocate_mask, apply_mask_unchecked
from handrail.hosts.masks import allow_only
from handrail.hosts.serving import RequestMatcher, build_constraint, read_vocabulary

logger = logging.getLogger(__name__)

_PREFIX = "handrail_"
# Each can ban all that the constraint allows, and vLLM would then sample a forbidden token.
_CONFLICTING_PARAMS = ("allowed_token_ids", "bad_words", "min_tokens", "structured_outputs")


def _requested_constraint(params: SamplingParams) -> Constraint | None:
    arguments = (params.extra_args or {}).items()
    parts = [
        build_constraint(key.removeprefix(_PREFIX), value)
        for key, value in arguments
        if key.startswith(_PREFIX)
    ]
    return reduce(operator.and_, parts) if parts else None


class _Output:
    """One request's tokens, drafts included, and its matcher, which starts when the reasoning has ended."""

    def __init__(self, request: RequestMatcher, reasoner: Any) -> None:
        self._request = request
        self._reasoner = reasoner
        self._start: int | None = None
        self.token_ids: list[int] = []

    def begin(self, prompt_ids: list[int]) -> None:
        self.token_ids = prompt_ids
        if self._reasoner is None or self._reasoner.is_reasoning_end(prompt_ids):
            self._start = len(prompt_ids)

    def rewind(self, length: int) -> None:
        del self.token_ids[length:]
        if self._start is not None:
            matcher = self._request.matcher
            matcher.rollback(max(0, matcher.token_count - max(0, length - self._start)))
            if length < self._start:
                self._start = None

    def append(self, token_id: int) -> None:
        was_valid = self._is_valid()
        self.token_ids.append(token_id)
        if was_valid:
            self._request.accept([token_id])
        elif self._start is None and self._reasoner.is_reasoning_end_streaming(self.token_ids, [token_id]):
            self._start = len(self.token_ids)

    def fill_mask(self, bitmask: Bitmask, row: int) -> None:
        if self._start is None:
            # Tokens that end the reasoning and also begin the answer would escape the constraint.
            allow_only(self._reasoner.implicit_reasoning_end_token_ids, bitmask, row)
            bitmask[row] ^= -1
        elif self._is_valid():
            self._request.fill_mask(bitmask, row)
        else:
            allow_only(self._request.stop_ids, bitmask, row)

    def _is_valid(self) -> bool:
        return self._start is not None and self._start + self._request.matcher.token_count == len(
            self.token_ids
        )


class LogitsProcessor(logits_processor.LogitsProcessor):
    def __init__(self, vllm_config: Any, req_states: logits_processor.LogitsProcRequestState) -> None:
        self._states = req_states
        self._tokenizer = cached_tokenizer_from_config(model_config=vllm_config.model_config)
        self._vocabulary = read_vocabulary(self._tokenizer, req_states.vocab_size)
        self._reasoner_class = None
        config = vllm_config.structured_outputs_config
        if config.reasoning_parser and not config.enable_in_reasoning:
            if config.reasoning_parser_plugin:
                ReasoningParserManager.import_reasoning_parser(config.reasoning_parser_plugin)
            self._reasoner_class = ReasoningParserManager.get_reasoning_parser(config.reasoning_parser)
        # By request slot. None marks a request whose constraint failed, and which may only stop.
        self._outputs: dict[int, _Output | None] = {}

    @classmethod
    def validate_params(cls, sampling_params: SamplingParams) -> None:
        try:
            constraint = _requested_constraint(sampling_params)
        except Exception as error:  # vLLM answers 400 to a ValueError, and the arguments may be any JSON.
            raise ValueError(f"invalid Handrail constraint: {error}") from error
        conflicts = [name for name in _CONFLICTING_PARAMS if getattr(sampling_params, name)]
        if constraint is not None and conflicts:
            raise ValueError(f"a Handrail constraint cannot be combined with {conflicts[0]}")

    def add_request(self, req_idx: int, sampling_params: SamplingParams) -> bool:
        self._outputs.pop(req_idx, None)
        try:
            if (constraint := _requested_constraint(sampling_params)) is not None:
                request = RequestMatcher(constraint, self._vocabulary, sampling_params.all_stop_token_ids)
                reasoner = self._reasoner_class and self._reasoner_class(tokenizer=self._tokenizer)
                self._outputs[req_idx] = _Output(request, reasoner)
        except Exception as error:
            logger.warning("A constraint cannot start, so its request will end: %r", error)
            self._outputs[req_idx] = None
        return req_idx in self._outputs

    def apply(self, logits: torch.Tensor, ctx: logits_processor.LogitsContext) -> torch.Tensor:
        if self._outputs.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            return logits
        bitmask = allocate_mask(*logits.shape)
        bitmask.fill(-1)
        # The one wait for the GPU: a mask depends on the token just sampled.
        rows = torch.stack([ctx.expanded_idx_mapping, ctx.pos, ctx.input_ids], dim=1).tolist()
        for row, (slot, position, token_id) in enumerate(rows):
            if slot not in self._outputs or position + 1 < self._states.prefill_len.np[slot]:
                continue  # Unconstrained, or the middle of a prompt, where the token is thrown away.
            if (output := self._outputs[slot]) is None:
                allow_only(self._vocabulary.eos_ids, bitmask, row)
            else:
                self._follow(output, slot, position, token_id)
                output.fill_mask(bitmask, row)
        apply_mask_unchecked(logits, bitmask)
        return logits

    def _follow(self, output: _Output, slot: int, position: int, token_id: int) -> None:
        committed = self._states.all_token_ids.gpu
        prompt_length = int(self._states.prompt_len.np[slot])
        if not output.token_ids:
            output.begin(committed[slot, :prompt_length].tolist())
        if position < prompt_length:
            return
        output.rewind(position)
        if len(output.token_ids) < position:  # The request has been resumed with part of its output.
            for earlier_id in committed[slot, len(output.token_ids) : position].tolist():
                output.append(earlier_id)
        output.append(token_id)
