"""Drives vLLM's own plugins, validation, structured-output manager and sampler. Skipped without vLLM."""

# ruff: noqa: E402

import json
import os
from importlib.util import find_spec

import numpy as np
import pytest
import torch

if find_spec("vllm") is None:
    pytest.skip("needs vLLM", allow_module_level=True)
pytestmark = pytest.mark.model

# vLLM reads these on import. With them its GPU classes run on the CPU, under Triton's interpreter.
os.environ.update(VLLM_TARGET_DEVICE="cpu", CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="1", HANDRAIL_VLLM="1")

import vllm.v1.worker.cpu.shm  # noqa: F401  (what vLLM's CPU worker imports to do without pinned memory)
from vllm.config import StructuredOutputsConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
from vllm.exceptions import VLLMValidationError
from vllm.reasoning import ReasoningParserManager
from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.tool_parsers.structural_tag_registry import get_model_structural_tag
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager
from vllm.v1.worker.gpu.sample import logits_processor
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.states import RequestState

import handrail as hr
from handrail.hosts.vllm.backend import Grammar

WIDTH, END, THINK, UNTHINK = 49152, 2, 3, 4
A, B, ONE, TWO = 81, 82, 33, 34
PROMPT = [504, 2988, 42]
PROCESSOR = ["handrail.hosts.vllm:LogitsProcessor"]


class Reasoner(BaseThinkingReasoningParser):
    """SmolLM2 has no thinking tokens, so two other special tokens stand in."""

    start_token, end_token = "<repo_name>", "<reponame>"


ReasoningParserManager.register_module("smollm2", module=Reasoner)


def configure(tokenizer, drafts=0, **structured_outputs):
    speculative = {"method": "ngram", "num_speculative_tokens": drafts} if drafts else None
    config = EngineArgs(
        model=tokenizer.name_or_path,
        max_model_len=256,
        max_num_seqs=256,
        enforce_eager=True,
        speculative_config=speculative,
    ).create_engine_config()
    config.structured_outputs_config = StructuredOutputsConfig(**structured_outputs)
    return config


def admit(manager, stop_token_ids=None, **constraint):
    config = manager.vllm_config
    params = SamplingParams(
        structured_outputs=StructuredOutputsParams(**constraint), stop_token_ids=stop_token_ids
    )
    params.verify(config.model_config, None, config.structured_outputs_config, manager.tokenizer)
    params.update_from_generation_config({}, END)
    request = Request("id", PROMPT, params, None)
    manager.grammar_init(request)
    while not request.structured_output_request.is_grammar_ready:
        pass
    return request


def masked(manager, requests, logits=None, drafts=()):
    by_id = {str(index): request for index, request in enumerate(requests)}
    bitmask = manager.grammar_bitmask(by_id, list(by_id), {"0": list(drafts)})
    logits = torch.zeros(len(bitmask), WIDTH) if logits is None else logits
    hr.apply_mask(logits, bitmask)
    return logits


def allowed(logits):
    return [row.isfinite().nonzero().flatten().tolist() if row.isinf().any() else "all" for row in logits]


def take(manager, request, token_ids):
    request.append_output_token_ids(token_ids)
    return manager.accept_tokens(request, token_ids)


def test_a_batch_of_every_kind_is_valid_on_a_real_model(network, tokenizer):
    manager = StructuredOutputManager(
        configure(
            tokenizer, backend="guidance", disable_any_whitespace=True, disable_additional_properties=True
        )
    )
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "<f>"}}
    kinds = [
        ({"json": {"type": "object", "properties": {"r": {"const": "x"}}, "required": ["r"]}}, '{"r":"x"}'),
        ({"regex": "a{3}"}, "aaa"),
        ({"choice": ["x y"]}, "x y"),
        ({"grammar": 'root ::= "b" "c"'}, "bc"),
        ({"grammar": 'start: "d" "e"'}, "de"),
        ({"structural_tag": json.dumps(tag)}, "<f>"),
    ]
    requests = [admit(manager, **constraint) for constraint, _ in kinds]
    assert all(isinstance(request.structured_output_request.grammar, Grammar) for request in requests)
    running = requests
    while running := [request for request in running if END not in request.output_token_ids]:
        with torch.no_grad():
            logits = network(torch.tensor([list(request.all_token_ids) for request in running])).logits[:, -1]
        for request, token_id in zip(
            running, masked(manager, running, logits).argmax(-1).tolist(), strict=True
        ):
            assert take(manager, request, [token_id])
    texts = [tokenizer.decode(request.output_token_ids[:-1]) for request in requests]
    assert texts == [text for _, text in kinds]


def test_a_bad_constraint_fails_only_its_own_request(tokenizer):
    manager = StructuredOutputManager(configure(tokenizer))
    with pytest.raises(VLLMValidationError, match="backreference"):
        admit(manager, regex=r"(a)\1")
    # Only the engine can see that the sole way on is the request's own stop token.
    stuck, good = admit(manager, regex="1a", stop_token_ids=[A]), admit(manager, regex="1")
    assert take(manager, stuck, [ONE])
    assert allowed(masked(manager, [stuck, good])) == [[END, A], [ONE]]
    assert not take(manager, stuck, [END])


def test_the_tags_that_vllm_builds_for_tools_are_enforced(tokenizer):
    function = {"name": "f", "strict": True, "parameters": {"properties": {"a": {"type": "null"}}}}
    tools = [ChatCompletionToolsParam(type="function", function=function)]
    tag = get_model_structural_tag("hermes", tools, "required", reasoning=False).model_dump_json()
    manager = StructuredOutputManager(configure(tokenizer))
    for value, is_valid in [("null", True), ("1", False)]:
        call = f'<tool_call>\n{{"name": "f", "arguments": {{"a": {value}}}}}\n</tool_call>'
        assert take(manager, admit(manager, structural_tag=tag), [*tokenizer.encode(call), END]) == is_valid


def test_a_large_batch_is_filled_from_several_threads(tokenizer):
    manager = StructuredOutputManager(configure(tokenizer))
    requests = [admit(manager, regex="12"[index % 2]) for index in range(140)]
    assert allowed(masked(manager, requests)) == [[ONE], [TWO]] * 70


def test_drafts_are_masked_and_rolled_back_after_reasoning(tokenizer):
    manager = StructuredOutputManager(configure(tokenizer, drafts=3, reasoning_parser="smollm2"))
    request = admit(manager, regex="12", stop_token_ids=[B])
    assert take(manager, request, [THINK, A])
    assert allowed(masked(manager, [request], drafts=[UNTHINK, ONE, TWO])) == ["all", [ONE], [TWO], [END, B]]
    assert take(manager, request, [UNTHINK, ONE])
    assert allowed(masked(manager, [request], drafts=[TWO, B, -1]))[:2] == [[TWO], [END, B]]
    assert manager.trim_spec_tokens(request, [TWO, A, A]) == [TWO, A]
    assert take(manager, request, [TWO, B])
    assert request.structured_output_request.grammar.is_terminated()


class Worker:
    """The request table and sampler of a vLLM worker, with Handrail's processor loaded by name."""

    def __init__(self, config):
        device = torch.device("cpu")
        self.states = RequestState(2, 256, 256, 3, WIDTH, device)
        processors = logits_processor.build_custom_logits_processors(config, self.states, False, PROCESSOR)
        self.sampler = Sampler(config, 2, WIDTH, device, self.states, custom_logits_processors=processors)

    def add(self, name, output=(), **arguments):
        params = SamplingParams(extra_args=arguments)
        params.update_from_generation_config({}, END)
        self.states.add_request(name, len(PROMPT), [*PROMPT, *output], 0, 99)
        self.sampler.add_request(self.states.req_id_to_index[name], params)
        self.states.apply_staged_writes()
        self.sampler.apply_staged_writes()

    def step(self, *rows):
        """Each row is a request, a position and the token there."""
        rows = [(self.states.req_id_to_index[name], position, token_id) for name, position, token_id in rows]
        slots, positions, token_ids = torch.tensor(rows).T.contiguous()
        unique = slots.unique_consecutive()
        offsets = torch.tensor([(slots[:row] == slot).sum() for row, slot in enumerate(slots)])
        logits = self.sampler.apply_sampling_params(
            torch.zeros(len(rows), WIDTH),
            slots.int(),
            unique.int(),
            unique.numpy(),
            positions,
            token_ids.int(),
            offsets.int(),
            np.full(len(unique), 256),
        )
        return allowed(logits)


def test_the_processor_follows_prefill_drafts_and_recycled_slots(tokenizer):
    worker = Worker(configure(tokenizer))
    worker.add("ours", handrail_regex="1(2|a1)")
    worker.add("plain")
    assert worker.step(("plain", 2, 42), ("ours", 1, 2988)) == ["all", "all"]
    assert worker.step(("ours", 2, 42), ("plain", 3, B)) == [[ONE], "all"]
    assert worker.step(("ours", 3, ONE), ("ours", 4, A), ("ours", 5, B)) == [[TWO, A], [ONE], [END]]
    assert worker.step(("ours", 4, TWO)) == [[END]]

    worker.states.remove_request("ours")
    worker.add("resumed", [ONE, TWO], handrail_choice=["121", "12a", "12b"], handrail_ban=["12a"])
    assert worker.step(("resumed", 4, TWO)) == [[ONE, B]]
    worker.states.remove_request("resumed")
    worker.add("later")
    worker.states.remove_request("plain")
    worker.add("broken", handrail_regex="(")
    assert worker.step(("later", 2, 42), ("broken", 2, 42)) == ["all", [END]]


def test_the_processor_waits_for_the_reasoning_to_end(tokenizer):
    worker = Worker(configure(tokenizer, reasoning_parser="smollm2"))
    worker.add("ours", [THINK], handrail_regex="12")
    assert worker.step(("ours", 3, THINK), ("ours", 4, UNTHINK), ("ours", 5, ONE)) == ["all", [ONE], [TWO]]
    assert worker.step(("ours", 4, A), ("ours", 5, UNTHINK)) == ["all", [ONE]]


@pytest.mark.parametrize(
    "params",
    [
        {"extra_args": {"handrail_regex": "("}},
        {"extra_args": {"handrail_regex": 5}},
        {"extra_args": {"handrail_typo": "a"}},
        {"extra_args": {"handrail_regex": "a"}, "min_tokens": 3},
    ],
)
def test_the_processor_refuses_a_bad_request_on_admission(params):
    validate = logits_processor.build_custom_logits_processors_params_validator(PROCESSOR)
    validate(SamplingParams(min_tokens=3))
    with pytest.raises(VLLMValidationError, match="Handrail"):
        validate(SamplingParams(**params))


def test_the_examples_run(run_examples, tokenizer):
    worker = Worker(configure(tokenizer))
    refund = tokenizer.encode("a refund")
    worker.add("ours", refund, **run_examples("vllm.md")["params"].extra_args)
    (tokens,) = worker.step(("ours", 2 + len(refund), refund[-1]))
    assert A in tokens
    assert {END, ONE}.isdisjoint(tokens)
