"""Drives SGLang's own plugin loader, grammar manager, requests and mask builders. Skipped without SGLang."""

# ruff: noqa: E402

import json
from array import array
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch

pytest.importorskip("sglang")
pytestmark = pytest.mark.model

from sglang.srt import plugins
from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.managers.req import Req
from sglang.srt.managers.scheduler_components.request_list import IndexedReqList, ListKind, move
from sglang.srt.runtime_context import get_context, get_parallel
from sglang.srt.sampling.grammar_mask import build_grammar_mask, traverse_tree
from sglang.srt.sampling.sampling_params import SamplingParams

WIDTH = 49152 + 64
SCHEMA = {
    "type": "object",
    "properties": {"r": {"const": "x"}},
    "required": ["r"],
    "additionalProperties": False,
}
TAG = {
    "type": "structural_tag",
    "format": {
        "type": "tag",
        "begin": "<f>",
        "content": {"type": "json_schema", "json_schema": {"const": None}},
        "end": "</f>",
    },
}


@pytest.fixture
def start(tokenizer):
    """Returns a grammar manager for the given server arguments, whose scheduler is only its settings."""
    plugins.load_plugins()
    tokenizer.additional_stop_token_ids = None
    with ExitStack() as stack:

        def build(**arguments):
            stack.enter_context(get_context().override_server_args(grammar_backend="handrail", **arguments))
            stack.enter_context(get_parallel().override(pp_rank=0, tp_rank=0, pp_group=None))
            scheduler = SimpleNamespace(
                server_args=None,
                tokenizer=tokenizer,
                model_config=SimpleNamespace(vocab_size=WIDTH, hf_eos_token_id={2}, think_end_ids=None),
                dp_tp_cpu_group=None,
                dp_tp_group=SimpleNamespace(world_size=1, first_rank=0, is_first_rank=True),
                pp_group=None,
            )
            return GrammarManager(scheduler)

        yield build


def admit(manager, reasoning=False, **params):
    request = Req("id", "", array("q", [5]), SamplingParams(**params), require_reasoning=reasoning)
    if manager.process_req_with_grammar(request):
        while request not in manager.get_ready_grammar_requests():
            pass
        move([request], IndexedReqList(ListKind.WAITING, abort=print))
    return request


def allowed(grammar):
    logits = torch.zeros(1, WIDTH)
    build_grammar_mask([grammar], vocab_size=WIDTH, device="cpu").apply(logits)
    return set(logits[0].isfinite().nonzero().flatten().tolist())


def test_a_batch_of_every_kind_is_valid_on_a_real_model(start, network, tokenizer):
    manager = start(constrained_json_disable_any_whitespace=True)
    kinds = [
        ({"json_schema": json.dumps(SCHEMA)}, '{"r":"x"}'),
        ({"json_schema": json.dumps(SCHEMA)}, '{"r":"x"}'),
        ({"regex": "a{3}"}, "aaa"),
        ({"ebnf": 'root ::= "b" "c"'}, "bc"),
        ({"ebnf": 'start: "d" "e"'}, "de"),
        ({"structural_tag": json.dumps(TAG)}, "<f>null</f>"),
    ]
    grammars = [admit(manager, **params).grammar for params, _ in kinds] + [None]
    ids = torch.tensor([tokenizer.encode("One, two,")] * len(grammars))
    while not all(grammar.is_terminated() for grammar in grammars[:-1]):
        with torch.no_grad():
            raw = torch.nn.functional.pad(network(ids, logits_to_keep=1).logits[:, 0], (0, 64), value=99)
        logits = raw.clone()
        build_grammar_mask(grammars, vocab_size=WIDTH, device="cpu").apply(logits)
        assert torch.equal(logits[-1], raw[-1])
        chosen = logits.argmax(-1).where(logits.argmax(-1) < 49152, 2)
        for grammar, token_id in zip(grammars[:-1], chosen.tolist(), strict=False):
            grammar.accept_token(token_id)
        ids = torch.cat([ids, chosen[:, None]], dim=1)
    texts = tokenizer.batch_decode(ids[:-1, 4:], skip_special_tokens=True)
    assert ["".join(text.split()) for text in texts] == [text for _, text in kinds]


def test_a_bad_constraint_fails_only_its_own_request(start):
    manager = start()
    for _ in range(2):
        assert "Failed to compile regex" in admit(manager, regex="(a").to_finish.message
        good = admit(manager, regex="a")
        assert good.to_finish is None
    with pytest.raises(ValueError, match="not allowed"):
        good.grammar.accept_token(2)


def test_a_tree_of_drafts_is_masked_and_rolled_back(start, tokenizer):
    grammar = admit(start(), regex="a(1|b2)").grammar
    a, b, one, two = tokenizer.convert_tokens_to_ids(["a", "b", "1", "2"])
    before = allowed(grammar)
    # root -> a -> (1 -> end, b, 2)
    drafts, children, siblings = [0, a, one, 2, b, two], [1, 2, 3, -1, -1, -1], [-1, -1, 4, -1, 5, -1]
    bitmask = grammar.allocate_vocab_mask(WIDTH, len(drafts), "cpu")
    traverse_tree(*map(torch.tensor, (children, siblings, drafts)), grammar, bitmask, WIDTH)
    logits = torch.zeros(len(drafts), WIDTH)
    grammar.apply_vocab_mask(logits, bitmask)
    assert [logits[row].isfinite().nonzero().flatten().tolist() for row in (2, 4)] == [[2], [two]]
    assert allowed(grammar) == before


def test_stop_tokens_belong_to_their_own_request(start, tokenizer):
    manager = start()
    a, stop = tokenizer.convert_tokens_to_ids(["a", "b"])
    grammars = [
        admit(manager, regex="a[bc]?1?", stop_token_ids=ids).grammar for ids in ([stop], None, [stop])
    ]
    for grammar in grammars:
        grammar.accept_token(a)
        grammar.accept_token(stop)
    assert [grammar.is_terminated() for grammar in grammars] == [True, False, True]


@pytest.mark.parametrize("strict", [False, True])
def test_the_constraint_waits_for_the_reasoning_to_end(start, tokenizer, strict):
    manager = start(reasoning_parser="deepseek-r1", enable_strict_thinking=strict)
    for _ in range(2):
        grammar = admit(manager, reasoning=True, regex="1").grammar
        assert len(allowed(grammar)) == WIDTH
        for token_id in tokenizer.encode("Hmm") + tokenizer.encode("</think>"):
            grammar.accept_token(token_id)
        assert allowed(grammar) == set(tokenizer.encode("1"))


def test_the_example_runs(run_examples, start, tokenizer):
    grammar = admit(start(), **run_examples("sglang.md")["sampling_params"]).grammar
    assert set(tokenizer.convert_ids_to_tokens(list(allowed(grammar)))) == {"y", "ye", "yes", "n", "no"}
