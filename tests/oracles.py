"""Small vocabularies, and checks of the engine that share none of its mask code."""

import numpy as np

import handrail as hr

END = 256
# Tokens that span lexemes, split characters, close one string and open another, or repeat bytes.
_WORDS = r"""
    {" "} ": ":" "," ", "] [" "}, }, ], }} ]] [[ [{ {} [] ":[ ":{" ":0," ":1,"a" ":0,"a": a" b" a": "a" "b"
    "a", a","a" ","a" ,"a ,"b" "ab" 1, 1,1 ,1] 1] 1} 1,2 0. .5 .0 -1 e1 e-1 ab ba aa abc abab aaaaaa xyz Ab AB
    10 12 00 123 true false null tr ue ull true,true \" \\ \n \u \u00 \u0061 \u0061" 0061 61" \ud83d \ude00
    \u00e9 é éa é" ß 日 日本 😀 —
""".split()  # noqa: SIM905
_SPACED = ', |: |": "|", "| a| ab| ab |a b|ab.|b |  |\n  |,\n| {| }'.split("|")  # noqa: SIM905
_BYTES = b'\xe6\x97|\x97\xa5|\xa5a|\xa9"|a\xc3|\xf0\x9f|\x98\x80|\xe2\x80|ab|'.split(b"|")
AWKWARD = [text.encode() for text in _WORDS + _SPACED] + _BYTES


def vocabulary(extra=(), specials=()):
    """Every byte, an end token, awkward tokens, and then `extra` and `specials`."""
    tokens = [bytes([byte]) for byte in range(256)] + [b"<end>"] + AWKWARD + [text.encode() for text in extra]
    special_ids = range(len(tokens), len(tokens) + len(specials))
    return hr.Vocabulary(
        tokens + [name.encode() for name in specials], eos_ids=[END], special_ids=special_ids
    )


VOCAB = vocabulary()


def allowed(matcher, vocab=VOCAB):
    bitmask = hr.allocate_mask(1, vocab.size)
    try:
        matcher.fill_mask(bitmask, 0)
    except hr.DeadEndError:
        return []
    return np.flatnonzero(np.unpackbits(bitmask[0].view(np.uint8), bitorder="little")).tolist()


def brute_force(matcher, vocab=VOCAB):
    """Try every token, a byte at a time."""
    found = []
    for token, data in enumerate(vocab.scanner.spellings):
        position = matcher._trail if data else None
        for byte in data:
            position = position and matcher._machine.consume(position, bytes([byte]))
        if position or (token in vocab.eos_ids and matcher.is_complete):
            found.append(token)
    return found


def after(constraint, text, vocab=VOCAB, **options):
    """A matcher that has read the text byte by byte, or None if it refused it."""
    matcher = constraint.matcher(vocab, **options)
    return matcher if all(matcher.advance(byte) for byte in text.encode()) else None


def accepts(constraint, tokens, vocab=VOCAB):
    """Whether each token is in its mask, and the end token after them."""
    matcher = constraint.matcher(vocab)
    return all(
        token in allowed(matcher, vocab) and matcher.advance(token) for token in [*tokens, vocab.eos_ids[0]]
    )


def random_tokenisation(text, rng, vocab=VOCAB):
    data, tokens = text.encode(), []
    while data:
        ordinary = (token for token in range(vocab.size) if token not in vocab.special_ids)
        token = rng.choice(
            [token for token in ordinary if vocab.tokens[token] and data.startswith(vocab.tokens[token])]
        )
        tokens.append(token)
        data = data[len(vocab.tokens[token]) :]
    return tokens


def walk(constraint, rng, vocab=VOCAB, steps=25, max_tokens=None):
    """Take random allowed tokens, checking each mask, then finish. Gives the text, or None at a dead end."""
    matcher = constraint.matcher(vocab, max_tokens=max_tokens)
    data = b""
    for _ in range(max_tokens or steps):
        options = allowed(matcher, vocab)
        if max_tokens is None:
            assert options == brute_force(matcher, vocab), data
        else:
            assert set(options) <= set(brute_force(matcher, vocab)), data
            tried = rng.sample(range(vocab.size), 8)
            assert [matcher.fork().advance(token) for token in tried] == [token in options for token in tried]
        if not options:
            assert not constraint.is_exact, data
            return None
        lively = [token for token in options if token >= END or token in b'{}[]",:ab01-.'] or options
        token = rng.choice(lively if rng.random() < 0.85 else options)
        assert matcher.advance(token)
        if matcher.is_finished:
            return data.decode()
        data += vocab.tokens[token]
    assert max_tokens is None, data
    rest = matcher.completion()
    assert rest is not None or not constraint.is_exact, data
    return None if rest is None else (data + rest).decode()


def walk_within_budget(constraint, rng, vocab=VOCAB):
    """A walk under a budget at or a little above the smallest that the matcher takes."""
    try:
        constraint.matcher(vocab, max_tokens=1)
        least = 1
    except hr.BudgetError as error:
        least = error.needed
    assert least is not None or not constraint.is_exact
    return least and walk(constraint, rng, vocab, max_tokens=least + rng.choice([0, 1, 3, 8, 20]))
