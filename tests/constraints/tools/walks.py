"""A tiny vocabulary with every format's special tokens, and random walks through its masks."""

import numpy as np

import handrail as hr
from handrail.constraints.tools import FORMATS
from handrail.constraints.tools.markup import special_names

SPECIALS = sorted(
    special_names(["<|end|> <|start|> <think> </think> <tool_call> </tool_call>"])
    | {
        name
        for form in FORMATS.values()
        if form.parameters is None
        for name in special_names([*form.calls, form.opening, *form.closings])
    }
    | {"｜DSML｜"}
)
WORDS = [
    '{"',
    '":',
    '",',
    '"}',
    "}}",
    '": "',
    ">\n",
    "\n</",
    "parameter",
    "name",
    "e_",
    " <",
    "refund",
    "ref",
    "und",
]
TOKENS = [bytes([byte]) for byte in range(256)] + [word.encode() for word in [*WORDS, *SPECIALS, "<eos>"]]
EOS = len(TOKENS) - 1
WITH_SPECIALS = hr.Vocabulary(TOKENS, [EOS], range(EOS - len(SPECIALS), EOS))
WITHOUT_SPECIALS = hr.Vocabulary(TOKENS, [EOS])


def allowed(matcher):
    bitmask = hr.allocate_mask(1, len(TOKENS))
    matcher.fill_mask(bitmask, 0)
    return np.flatnonzero(np.unpackbits(bitmask[0].view(np.uint8), bitorder="little")).tolist()


def tokenise(text):
    """Longest match first, so that a special token's name becomes that token."""
    data, tokens = text.encode(), []
    while data:
        tokens.append(max(range(EOS), key=lambda token: data.startswith(TOKENS[token]) * len(TOKENS[token])))
        data = data[len(TOKENS[tokens[-1]]) :]
    return tokens


def passes(constraint, tokens, vocabulary=WITH_SPECIALS):
    matcher = constraint.matcher(vocabulary)
    for token in [*tokens, EOS]:
        is_allowed = token in allowed(matcher)
        assert matcher.advance(token) == is_allowed
        if not is_allowed:
            return False
    return True


def walk(constraint, rng, vocabulary=WITH_SPECIALS, steps=120):
    """Take allowed tokens at random, mostly long ones, and then finish. No step may be a dead end."""
    matcher, data = constraint.matcher(vocabulary), b""
    for _ in range(steps):
        options = [token for token in allowed(matcher) if token != EOS]
        if not options:
            break
        token = rng.choices(
            options, [30 if option > 255 else 1 if option < 128 else 0.05 for option in options]
        )[0]
        assert matcher.advance(token)
        data += TOKENS[token]
    return (data + matcher.completion()).decode()


def streamed(constraint, pieces):
    """The content, reasoning and calls, put together from deltas as a client would."""
    parser, texts, calls = constraint.parser(), {"content": "", "reasoning": ""}, []
    for kind, text, call in [delta for piece in pieces for delta in parser.feed(piece)] + parser.finish():
        if kind == "name":
            assert call == len(calls)
            calls.append([text, ""])
        elif kind == "arguments":
            calls[call][1] += text
        else:
            texts[kind] += text
    return texts["content"], texts["reasoning"], calls


def weather(city: str, days: int = 1):
    """The forecast."""


def clock():
    """The time."""


def hermes(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
