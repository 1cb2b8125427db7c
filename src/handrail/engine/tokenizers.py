"""Read the exact bytes of every token from the tokenizers that models ship with.

Tokenizers are recognised by their attributes, so that none of their libraries has to be imported.
"""

import ctypes
import json
import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from handrail.engine.pieces import Decode, is_text, spell_pieces
from handrail.errors import VocabularyError


class TokenTable(NamedTuple):
    """Bytes by token id. A special token's bytes are its name, and an unused id has none."""

    tokens: list[bytes]
    eos_ids: list[int]
    special_ids: list[int]


# For tokenizers that have no way to say which of their special tokens end a reply.
_END_TOKEN_NAMES = frozenset(
    b"</s> <eos> <end_of_turn> <|endoftext|> <|end_of_text|> <|im_end|> <|eot_id|> <|eom_id|> <|eot|> <|eom|>"
    b" <|return|> <|call|>".split()
)


def read_tokenizer(tokenizer: Any) -> TokenTable:
    """Return the table of any kind of tokenizer that `_read` knows, or refuse it by name."""
    try:
        return _read(tokenizer)
    except VocabularyError as error:
        name = f"{type(tokenizer).__name__} {getattr(tokenizer, 'name_or_path', '')}".strip()
        raise VocabularyError(f"cannot map the tokenizer {name} to bytes: {error}") from None


def read_pretrained(name: str | os.PathLike[str]) -> TokenTable:
    """Read the tokenizer and the end tokens of a Hugging Face model, given its hub name or folder."""
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise VocabularyError(f"loading {name} needs Handrail's `transformers` extra") from None
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise VocabularyError(f"cannot load a tokenizer from {name}: {reason}") from error
    return _with_end_tokens(read_tokenizer(tokenizer), _configured_end_tokens(str(name), download=True))


def _read(tokenizer: Any) -> TokenTable:
    if hasattr(tokenizer, "all_special_ids"):
        return _read_transformers(tokenizer)
    if hasattr(tokenizer, "get_added_tokens_decoder"):
        return _with_named_end_tokens(_read_tokenizers(tokenizer, []))
    if hasattr(tokenizer, "_mergeable_ranks"):
        return _with_named_end_tokens(_read_tiktoken(tokenizer))
    if hasattr(tokenizer, "stop_tokens") and hasattr(tokenizer, "model"):  # llama-models
        return _with_end_tokens(_read(tokenizer.model), tokenizer.stop_tokens)
    if hasattr(tokenizer, "instruct_tokenizer"):  # mistral-common, from here on
        return _read(tokenizer.instruct_tokenizer.tokenizer)
    if hasattr(tokenizer, "id_to_byte_piece"):
        return _read_tekken(tokenizer)
    if hasattr(tokenizer, "get_special_token") and hasattr(tokenizer, "_model"):
        return _read(tokenizer._model)
    if hasattr(tokenizer, "serialized_model_proto"):
        return _read_sentencepiece(tokenizer)
    if hasattr(tokenizer, "create_completion"):
        return _read_llama_cpp(tokenizer.model)
    raise VocabularyError("it is of no known kind; pass its tokens' bytes to Vocabulary instead")


def _read_transformers(tokenizer: Any) -> TokenTable:
    if hasattr(tokenizer, "backend_tokenizer"):
        table = _read_tokenizers(tokenizer.backend_tokenizer, tokenizer.all_special_ids)
    elif hasattr(getattr(tokenizer, "tokenizer", None), "instruct_tokenizer"):
        table = _read(tokenizer.tokenizer)
    else:
        # transformers' own wrapper of SentencePiece leaves byte pieces undecoded.
        join = (
            tokenizer.sp_model.decode
            if hasattr(tokenizer, "sp_model")
            else tokenizer.convert_tokens_to_string
        )
        pieces = _by_id(tokenizer.get_vocab(), "")
        special_ids = _special_added_ids(tokenizer.added_tokens_decoder) | set(tokenizer.all_special_ids)
        table = _read_pieces(pieces, special_ids, lambda ids: join([pieces[token_id] for token_id in ids]))
    configured = _configured_end_tokens(str(tokenizer.name_or_path), download=False)
    return _with_end_tokens(table, [tokenizer.eos_token_id, *configured])


def _read_tokenizers(tokenizer: Any, named_special_ids: list[int]) -> TokenTable:
    added = tokenizer.get_added_tokens_decoder()
    special_ids = _special_added_ids(added) | set(named_special_ids)
    vocabulary = tokenizer.get_vocab(with_added_tokens=False)
    if (unknown := getattr(tokenizer.model, "unk_token", None)) in vocabulary:
        special_ids.add(vocabulary[unknown])
    pieces = _by_id(vocabulary, "")
    pieces += [""] * (max(added, default=0) + 1 - len(pieces))
    for token_id, token in added.items():
        # The decoder sees an added token as the normaliser left it.
        pieces[token_id] = token.content if token.special else tokenizer.id_to_token(token_id)
    table = _read_pieces(pieces, special_ids, partial(tokenizer.decode, skip_special_tokens=False))
    for token_id, token in added.items():
        # The byte-level decoder takes the é of an added "café" for a lone byte. The model learnt the text.
        if token.content not in vocabulary and not is_text(table.tokens[token_id]):
            table.tokens[token_id] = token.content.encode()
    return table


def _read_sentencepiece(processor: Any) -> TokenTable:
    ids = list(range(processor.get_piece_size()))
    special_ids = {token_id for token_id in ids if processor.is_control(token_id)} | {processor.unk_id()}
    table = _read_pieces(processor.id_to_piece(ids), special_ids, processor.decode)
    return _with_end_tokens(table, [processor.eos_id()])


def _read_tiktoken(encoding: Any) -> TokenTable:
    """tiktoken decodes by this very table, so there is nothing to check it against."""
    special = {name.encode(): token_id for name, token_id in encoding._special_tokens.items()}
    tokens = _by_id(encoding._mergeable_ranks, b"")
    tokens += [b""] * (encoding.n_vocab - len(tokens))
    for name, token_id in special.items():
        tokens[token_id] = name
    return TokenTable(tokens, [], sorted(set(special.values())))


def _read_tekken(tokenizer: Any) -> TokenTable:
    special_ids = list(range(tokenizer.num_special_tokens))
    names = [tokenizer.id_to_piece(token_id).encode() for token_id in special_ids]
    return TokenTable(names + _read_tiktoken(tokenizer._model).tokens, [tokenizer.eos_id], special_ids)


def _read_llama_cpp(model: Any) -> TokenTable:
    """llama.cpp decodes by these very pieces. Its Python wrapper cuts off long ones, so ask the library."""
    import llama_cpp

    vocabulary = llama_cpp.llama_model_get_vocab(model)
    special = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    ids = range(llama_cpp.llama_vocab_n_tokens(vocabulary))
    buffer = ctypes.create_string_buffer(1)
    tokens = []
    for token_id in ids:
        while (
            size := llama_cpp.llama_token_to_piece(vocabulary, token_id, buffer, len(buffer), 0, True)
        ) < 0:
            buffer = ctypes.create_string_buffer(-size)
        tokens.append(ctypes.string_at(buffer, size))
    special_ids = [
        token_id for token_id in ids if llama_cpp.llama_vocab_get_attr(vocabulary, token_id) & special
    ]
    eos_ids = (token_id for token_id in ids if llama_cpp.llama_vocab_is_eog(vocabulary, token_id))
    return _with_end_tokens(TokenTable(tokens, [], special_ids), eos_ids)


def _read_pieces(pieces: list[str], special_ids: set[int], decode: Decode) -> TokenTable:
    return TokenTable(spell_pieces(pieces, special_ids, decode), [], sorted(special_ids))


def _by_id(vocabulary: Mapping[Any, int], unused: str | bytes) -> list[Any]:
    pieces = [unused] * (max(vocabulary.values(), default=-1) + 1)
    for piece, token_id in vocabulary.items():
        pieces[token_id] = piece
    return pieces


def _special_added_ids(added: Mapping[int, Any]) -> set[int]:
    return {token_id for token_id, token in added.items() if token.special}


def _with_end_tokens(table: TokenTable, candidates: Iterable[int | None]) -> TokenTable:
    """Add end tokens. Tokenizers write None or -1 where they have none."""
    known = [
        token_id for token_id in candidates if token_id is not None and 0 <= token_id < len(table.tokens)
    ]
    eos_ids = sorted({*table.eos_ids, *known})
    return TokenTable(table.tokens, eos_ids, sorted({*table.special_ids, *eos_ids}))


def _with_named_end_tokens(table: TokenTable) -> TokenTable:
    named = (token_id for token_id in table.special_ids if table.tokens[token_id] in _END_TOKEN_NAMES)
    return _with_end_tokens(table, named)


def _configured_end_tokens(name: str, *, download: bool) -> list[int]:
    """Return the tokens at which transformers stops this model: chat models often have several."""
    from transformers.utils.hub import cached_file

    for filename in ("generation_config.json", "config.json"):
        try:
            path = cached_file(name, filename, local_files_only=not download) if name else None
        except (OSError, ValueError):
            continue
        if path is not None:
            try:
                with open(path, "rb") as file:
                    configured = json.load(file).get("eos_token_id")
            except ValueError as error:
                raise VocabularyError(f"{path} is not valid JSON: {error}") from None
            if configured is not None:
                return configured if isinstance(configured, list) else [configured]
    return []
