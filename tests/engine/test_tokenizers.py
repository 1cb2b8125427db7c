import json
import random
from functools import cache
from importlib.resources import files

import pytest
import tokenizers

from handrail.engine.tokenizers import read_pretrained, read_tokenizer
from handrail.errors import VocabularyError

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MISTRAL_V3 = str(files("mistral_common") / "data/mistral_instruct_tokenizer_240323.model.v3")
TEKKEN = str(files("mistral_common") / "data/tekken_240911.json")
TEXT = '{"naïve": "日本語 🦜\u0f00",\n\t"two  spaces" : [1, 2.5] , "don\'t ." }'


def pretrained(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


@cache
def load(name):
    """Return a tokenizer, its encoder and decoder, and its table."""
    import sentencepiece
    from llama_models.llama3.tokenizer import Tokenizer as Llama3
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    if name == "llama3":
        tokenizer = Llama3.get_instance()
        return tokenizer, tokenizer.model.encode_ordinary, tokenizer.decode, read_tokenizer(tokenizer)
    if name in ("tekken", "mistral"):
        tokenizer = MistralTokenizer.from_file(TEKKEN if name == "tekken" else MISTRAL_V3)
        inner = tokenizer.instruct_tokenizer.tokenizer
        return inner, lambda text: inner.encode(text, False, False), inner.decode, read_tokenizer(tokenizer)
    if name == "sentencepiece":
        tokenizer = sentencepiece.SentencePieceProcessor(MISTRAL_V3)
        return tokenizer, tokenizer.encode, tokenizer.decode, read_tokenizer(tokenizer)
    tokenizer = pretrained(name)
    backend = tokenizer.backend_tokenizer
    return tokenizer, lambda text: backend.encode(text).ids, backend.decode, read_tokenizer(tokenizer)


def spell(table, ids):
    return b"".join(table.tokens[token_id] for token_id in ids)


def toy(pieces, decoder):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(pieces, []))
    tokenizer.decoder = decoder
    return tokenizer


@pytest.mark.model
@pytest.mark.parametrize(
    ("name", "size", "end_tokens", "leading"),
    [
        (SMOLLM2, 49152, [b"<|im_end|>"], b""),
        ("openai-community/gpt2", 50257, [b"<|endoftext|>"], b""),
        ("llama3", 128256, [b"<|end_of_text|>", b"<|eom_id|>", b"<|eot_id|>"], b""),
        ("tekken", 131072, [b"</s>"], b""),
        ("mistral", 32768, [b"</s>"], b" "),
        ("sentencepiece", 32768, [b"</s>"], b" "),
    ],
)
def test_real_tokenizers_are_read_exactly(name, size, end_tokens, leading):
    _, encode, decode, table = load(name)
    assert len(table.tokens) == size
    assert [table.tokens[token_id] for token_id in table.eos_ids] == end_tokens
    assert set(table.eos_ids) <= set(table.special_ids)

    ids = encode(TEXT)
    assert spell(table, ids) == leading + TEXT.encode()
    assert any("\ufffd" in table.tokens[token_id].decode(errors="replace") for token_id in ids)

    ordinary = sorted(set(range(size)) - set(table.special_ids))
    anchor = table.tokens.index(b"x")
    for token_id in random.Random(0).sample(ordinary, 2000):
        run = [anchor, token_id, encode("x")[0]]
        if "\ufffd" not in (decoded := decode(run)):
            assert spell(table, run) == decoded.encode()


@pytest.mark.model
def test_sentencepiece_has_byte_fallback_duplicate_bytes_and_control_tokens():
    processor, _, _, table = load("sentencepiece")
    for pieces, expected in [(["▁", "<0x20>"], b" "), (["a", "<0x61>"], b"a"), (["<0xFF>"], b"\xff")]:
        assert {table.tokens[token_id] for token_id in processor.piece_to_id(pieces)} == {expected}
    assert set(processor.piece_to_id(["<unk>", "<s>", "[INST]"])) <= set(table.special_ids)
    assert processor.piece_to_id("[REFERENCE_DOC_1]") not in table.special_ids


@pytest.mark.model
def test_every_wrapper_of_one_tokenizer_gives_the_same_table(tmp_path):
    from transformers import LlamaTokenizer, MistralCommonBackend
    from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

    expected = load("sentencepiece")[3]
    names = [expected.tokens[token_id].decode() for token_id in expected.special_ids]
    slow = SentencePieceBackend(vocab_file=MISTRAL_V3, eos_token="</s>", extra_special_tokens=names)
    assert read_tokenizer(slow) == expected
    assert read_tokenizer(MistralCommonBackend(MISTRAL_V3)) == expected
    (tmp_path / "tokenizer.model").symlink_to(MISTRAL_V3)
    assert read_tokenizer(LlamaTokenizer.from_pretrained(tmp_path)).tokens == expected.tokens

    llama3, _, _, table = load("llama3")
    assert read_tokenizer(llama3.model) == table
    gpt2, _, _, table = load("openai-community/gpt2")
    assert read_tokenizer(gpt2.backend_tokenizer) == table


@pytest.mark.model
def test_added_tokens_are_text_unless_special():
    tokenizer = pretrained(SMOLLM2)
    texts = ["<think>", "two wörds", "naïveté", "日本語日本語"]
    tokenizer.add_tokens(texts)
    tokenizer.add_tokens(["<secret>"], special_tokens=True)
    table = read_tokenizer(tokenizer)
    assert table.tokens[-5:] == [text.encode() for text in [*texts, "<secret>"]]
    assert [token_id for token_id in table.special_ids if token_id >= 49152] == [49156]


@pytest.mark.model
def test_end_tokens_come_from_the_tokenizer_and_the_generation_config(tmp_path):
    load(SMOLLM2)[0].save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, 7]}))
    assert read_pretrained(tmp_path).eos_ids == [0, 2, 7]
    assert read_tokenizer(pretrained(tmp_path)).eos_ids == [0, 2, 7]


@pytest.mark.model
def test_unigram_and_byte_tokenizers_are_read():
    from transformers import ByT5Tokenizer

    t5, encode, _, table = load("google/flan-t5-small")
    assert spell(table, encode("Straße 12")) == " Straße 12</s>".encode()
    assert t5.unk_token_id in table.special_ids
    byt5 = ByT5Tokenizer()
    assert spell(read_tokenizer(byt5), byt5.encode(TEXT)) == TEXT.encode() + b"</s>"


@pytest.mark.model
def test_a_folder_without_a_tokenizer_is_refused_by_name(tmp_path):
    with pytest.raises(VocabularyError, match=tmp_path.name):
        read_pretrained(tmp_path)


def test_an_unused_id_has_no_bytes():
    table = read_tokenizer(toy({"a": 0, "Ġb": 2}, tokenizers.decoders.ByteLevel()))
    assert table.tokens == [b"a", b"", b" b"]


def test_a_spelling_is_chosen_by_what_the_decoder_does():
    pieces = {"a": 0, "é": 1, "<0x41>": 2}
    assert read_tokenizer(toy(pieces, tokenizers.decoders.ByteLevel())).tokens == [b"a", b"\xe9", b"<0x41>"]
    assert read_tokenizer(toy(pieces, tokenizers.decoders.Metaspace())).tokens[1:] == [
        "é".encode(),
        b"<0x41>",
    ]
    assert read_tokenizer(toy(pieces, tokenizers.decoders.ByteFallback())).tokens[2] == b"A"


@pytest.mark.parametrize(
    "decoder",
    [None, tokenizers.decoders.WordPiece(), tokenizers.decoders.BPEDecoder(), tokenizers.decoders.CTC()],
    ids=["spaced", "wordpiece", "suffix", "ctc"],
)
def test_a_decoder_that_is_not_a_concatenation_is_refused_by_name(decoder):
    with pytest.raises(VocabularyError, match="tokenizer Tokenizer to bytes: it decodes"):
        read_tokenizer(toy({"a": 0, "##b": 1, "c</w>": 2}, decoder))


def test_an_unknown_object_is_refused_by_name():
    with pytest.raises(VocabularyError, match="tokenizer dict"):
        read_tokenizer({})
