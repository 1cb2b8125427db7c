"""The real tokenizers that benchmarks run on."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

from handrail.engine.tokenizers import TokenTable, read_tokenizer


class Tokenizer(NamedTuple):
    native: Any
    table: TokenTable
    encode: Callable[[str], list[int]]
    # How a tokenizer built on tiktoken splits text. llguidance asks for it.
    split_pattern: str | None = None


def _from_llama(native: Any) -> Tokenizer:
    return Tokenizer(
        native.model, read_tokenizer(native), native.model.encode_ordinary, native.model._pat_str
    )


def _from_transformers(native: Any) -> Tokenizer:
    def encode(text: str) -> list[int]:
        return list(native.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False))

    return Tokenizer(native, read_tokenizer(native), encode)


def llama3() -> Tokenizer:
    from llama_models.llama3 import tokenizer

    return _from_llama(tokenizer.Tokenizer.get_instance())


def llama4() -> Tokenizer:
    from llama_models.llama4 import tokenizer

    return _from_llama(tokenizer.Tokenizer.get_instance())


def llama3_transformers() -> Tokenizer:
    """Llama 3 as transformers holds it, converted here because the hub's copy needs an account."""
    from transformers import PreTrainedTokenizerFast
    from transformers.convert_slow_tokenizer import TikTokenConverter

    original = llama3()
    names = [original.table.tokens[token_id].decode() for token_id in original.table.special_ids]
    path = str(files("llama_models") / "llama3/tokenizer.model")
    converted = TikTokenConverter(path, pattern=original.split_pattern).converted()
    converted.add_special_tokens(names)
    return _from_transformers(PreTrainedTokenizerFast(tokenizer_object=converted, eos_token="<|eot_id|>"))


def tekken() -> Tokenizer:
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    native = Tekkenizer.from_file(str(files("mistral_common") / "data/tekken_240911.json"))
    return Tokenizer(
        native, read_tokenizer(native), lambda text: native.encode(text, False, False), native._model._pat_str
    )


def smollm2() -> Tokenizer:
    from transformers import AutoTokenizer

    return _from_transformers(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"))


VOCABULARIES = {
    "llama3": llama3,
    "llama3-transformers": llama3_transformers,
    "llama4": llama4,
    "tekken": tekken,
    "smollm2": smollm2,
}
