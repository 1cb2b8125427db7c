import json
import re

import jsonschema
import pytest
import torch
import transformers

import handrail as hr
from handrail.hosts.transformers import LogitsProcessor

pytestmark = pytest.mark.model

SCHEMA = {
    "type": "object",
    "properties": {"r": {"type": "integer", "minimum": 1, "maximum": 5}},
    "required": ["r"],
    "additionalProperties": False,
}
PROMPT = 'Rate it: {"r":4,"why":"x"}. Rate it again: {"r":2}. Once more:'


@pytest.fixture(scope="module")
def processor(tokenizer):
    """Shared by all tests, which shows that it can be reused."""
    return LogitsProcessor(hr.json_schema(SCHEMA, whitespace="compact"), tokenizer)


@pytest.fixture
def generate(network, tokenizer):
    def run(prompts, *processors, **options):
        torch.manual_seed(0)
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        ids = network.generate(
            **inputs, logits_processor=list(processors), **{"max_new_tokens": 16} | options
        )
        return tokenizer.batch_decode(ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)

    return run


def assert_valid(texts):
    assert texts
    for text in texts:
        jsonschema.validate(json.loads(text), SCHEMA)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_sample": True, "temperature": 2.0, "top_k": 3, "num_return_sequences": 2},
        {"num_beams": 3, "num_return_sequences": 3},
        {"num_beams": 2, "do_sample": True},
    ],
    ids=["greedy", "sampling", "beams", "beam-sampling"],
)
def test_a_padded_batch_is_valid(generate, processor, options):
    assert_valid(generate(["Rate it:", "One:"], processor, **options))


def test_drafts_change_nothing(generate, processor):
    torch.manual_seed(0)
    tiny = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    assistant = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=49152, **tiny))
    assistant.generation_config.assistant_confidence_threshold = 0

    expected = generate([PROMPT], processor)
    assert_valid(expected)
    assert generate([PROMPT], processor, prompt_lookup_num_tokens=6) == expected
    assert generate([PROMPT], processor, assistant_model=assistant, num_assistant_tokens=3) == expected
    assert_valid(
        generate([PROMPT], processor, assistant_model=assistant, num_assistant_tokens=2, do_sample=True)
    )


def test_each_prompt_has_its_own_constraint_with_more_beams_than_answers(generate, tokenizer):
    processor = LogitsProcessor([hr.choice(["a", "b"]), hr.regex(r"[0-9]{3}")], tokenizer)
    texts = generate(["Pick:", "Pick:"], processor, num_beams=4, num_return_sequences=2)
    assert sorted(texts[:2]) == ["a", "b"]
    assert all(re.fullmatch(r"[0-9]{3}", text) for text in texts[2:])


def test_the_budget_completes_the_output(generate, tokenizer):
    processor = LogitsProcessor(hr.json_schema({"type": "string"}), tokenizer, max_tokens=6)
    assert isinstance(json.loads(generate(["A long story:"], processor, max_new_tokens=6)[0]), str)


def test_conflicts_with_other_processors_are_errors(generate, tokenizer):
    processor = LogitsProcessor(hr.choice(["a"]), tokenizer)
    with pytest.raises(hr.DeadEndError, match="min_new_tokens"):
        generate(["Pick:"], processor, min_new_tokens=5)
    suppress = transformers.SuppressTokensLogitsProcessor(tokenizer.encode("a"))
    with pytest.raises(hr.DeadEndError, match="must come after"):
        generate(["Pick:"], processor, suppress)


def test_the_raw_and_masked_logits_of_every_step_stay_available(network, tokenizer, processor):
    options = {
        "max_new_tokens": 4,
        "return_dict_in_generate": True,
        "output_logits": True,
        "output_scores": True,
    }
    result = network.generate(**tokenizer("Hi", return_tensors="pt"), logits_processor=[processor], **options)
    assert torch.cat(result.logits).isfinite().all()
    assert torch.cat(result.scores).isfinite().sum() < 400
    assert torch.cat(result.scores).argmax(-1).tolist() == result.sequences[0, -4:].tolist()


def test_a_pipeline_is_valid(network, tokenizer, processor):
    pipeline = transformers.pipeline("text-generation", model=network, tokenizer=tokenizer, device="cpu")
    options = {"logits_processor": [processor], "max_new_tokens": 16, "return_full_text": False}
    assert_valid([result[0]["generated_text"] for result in pipeline(["Rate it:", "One:"], **options)])


@pytest.mark.parametrize("beams", [1, 3])
def test_an_encoder_decoder_model_is_valid(beams):
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    processor = LogitsProcessor(hr.regex(" ?(yes|no), [0-9]"), tokenizer)
    for prompts in (["Is the sky blue?", "Is fire cold, and how cold?"], ["Is ice hot?", "Is it?"]):
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        ids = model.generate(**inputs, logits_processor=[processor], max_new_tokens=12, num_beams=beams)
        for text in tokenizer.batch_decode(ids, skip_special_tokens=True):
            assert re.fullmatch("(yes|no), [0-9]", text)
