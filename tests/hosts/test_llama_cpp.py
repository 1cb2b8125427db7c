"""The logits processor and the back end, on a real GGUF file. Skipped without llama-cpp-python."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

import handrail as hr
from handrail.errors import ModelError
from handrail.generation.backend import Query
from handrail.hosts.llama_cpp import LogitsProcessor

llama_cpp = pytest.importorskip("llama_cpp")
pytestmark = pytest.mark.model

RATING = hr.json_schema(
    {
        "type": "object",
        "properties": {"r": {"enum": ["a", "b"]}},
        "required": ["r"],
        "additionalProperties": False,
    },
    whitespace="compact",
)
PROMPT = 'Rate it: {"r":"a","why":"x"}. Rate it again: {"r":"c"}. Once more:'


@pytest.fixture(scope="module")
def llama(gguf_path):
    return llama_cpp.Llama(str(gguf_path), n_threads=1, n_threads_batch=1, verbose=False)


def complete(llama, processor, **options):
    return llama(PROMPT, logits_processor=[processor], max_tokens=20, **options)["choices"][0]["text"]


def test_the_vocabulary_is_that_of_the_original_tokenizer(llama, tokenizer):
    vocabulary, original = hr.Vocabulary.from_tokenizer(llama), hr.Vocabulary.from_tokenizer(tokenizer)
    assert (vocabulary.tokens, vocabulary.special_ids) == (original.tokens, original.special_ids)
    assert set(original.eos_ids) <= set(vocabulary.eos_ids)


def test_one_processor_serves_greedy_sampled_and_chat_completions(llama):
    processor = LogitsProcessor(RATING, llama)
    texts = [complete(llama, processor, temperature=temperature, seed=0) for temperature in (0, 2, 0)]
    chat = llama.create_chat_completion([{"role": "user", "content": "Hi"}], logits_processor=[processor])
    for text in [*texts, chat["choices"][0]["message"]["content"]]:
        assert json.loads(text) in ({"r": "a"}, {"r": "b"})


def test_a_draft_model_changes_nothing(llama, gguf_path):
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    lookup = LlamaPromptLookupDecoding(num_pred_tokens=5)
    drafting = llama_cpp.Llama(str(gguf_path), draft_model=lookup, logits_all=True, verbose=False)
    plain, drafted = (
        complete(each, LogitsProcessor(RATING, each), temperature=0) for each in (llama, drafting)
    )
    assert drafted == plain


def test_an_error_reaches_the_caller_and_the_model_goes_on(llama):
    processor = LogitsProcessor(hr.choice(["a"]), llama)
    with pytest.raises(hr.DeadEndError, match="another logits processor"):
        llama(PROMPT, logits_processor=[lambda ids, scores: scores - np.inf, processor])
    assert complete(llama, processor) == "a"


def test_the_back_end_generates_without_torch(gguf_path):
    code = (
        "import sys, handrail as hr; sys.modules['torch'] = sys.modules['transformers'] = None;"
        "model = hr.load(sys.argv[1]);"
        "print(model.generate('What is the capital of France?', hr.choice(['Rome', 'Paris'])).text)"
    )
    result = subprocess.run([sys.executable, "-c", code, gguf_path], capture_output=True, text=True)
    assert result.stdout == "Paris\n", result.stderr


@pytest.mark.parametrize("context_limit", [256, 2048])
def test_branching_queries_get_the_logits_of_transformers(
    gguf_path, network, tokenizer, monkeypatch, context_limit
):
    from handrail.generation import llama_cpp as module

    # Small enough that sequences are evicted, batches split, and the smaller context overflows.
    monkeypatch.setattr(module, "_CONTEXT_LIMIT", context_limit)
    monkeypatch.setattr(module, "_SEQUENCES", 4)
    monkeypatch.setattr(module, "_BATCH_TOKENS", 32)
    backend = module.LlamaCppBackend(str(gguf_path), "cpu", None)
    messages = [{"role": "user", "content": "Tell me about Paris."}]
    prompt = tuple(backend.encode_chat(messages, None))
    assert list(prompt) == tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

    chance, seen = random.Random(0), [prompt]
    words = backend.encode(" the city is large and old")
    for _ in range(4):
        queries = []
        for _ in range(5):
            kept = chance.choice(seen)[: chance.choice([None, None, -3])]
            seen.append(kept + tuple(chance.choices(words, k=chance.choice([1, 1, 3, 80]))))
            queries.append(Query(seen[-1][:200], chance.randint(1, 3)))
        for query, logits in zip(queries, backend.forward(queries), strict=True):
            with torch.no_grad():
                expected = network(torch.tensor([query.tokens]), logits_to_keep=query.rows).logits[0]
            assert (torch.from_numpy(logits).softmax(-1) - expected.softmax(-1)).abs().max() < 0.02


def test_a_missing_or_broken_file_is_a_model_error(tmp_path):
    (tmp_path / "broken.gguf").write_text("not a model")
    for name in ("missing.gguf", "broken.gguf"):
        with pytest.raises(ModelError, match=name):
            hr.load(tmp_path / name)


def test_the_examples_run(run_examples, gguf_path, tmp_path, monkeypatch):
    (tmp_path / "SmolLM2-135M-Instruct.gguf").symlink_to(gguf_path)
    monkeypatch.chdir(tmp_path)
    assert run_examples("llama-cpp.md")["reply"]["choices"][0]["text"].isdigit()
