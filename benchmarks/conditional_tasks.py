"""Ten tasks with few enough valid outputs that the model's conditional distribution can be worked out."""

import calendar
from collections import Counter
from itertools import product

import numpy as np

from handrail.generation.backend import Backend, Query
from handrail.generation.distribution import log_sum_exp

TASKS = {
    "yes or no": ("Is a tomato a fruit? Answer Yes or No.", ["Yes", "No", "Yes.", "No."]),
    "sentiment": (
        "Review: cold soup, but kind staff. Reply with one word: Positive, Negative or Neutral.",
        ["Positive", "Negative", "Neutral"],
    ),
    "routing": (
        "Ticket: I was charged twice. Reply with only its team: Billing, Billing disputes, Bugs or Accounts.",
        ["Billing", "Billing disputes", "Bugs", "Accounts"],
    ),
    "die": ("Roll a die. Reply with the number only.", list("123456")),
    "two digits": (
        "Pick a number from 10 to 29. Reply with the number only.",
        [str(n) for n in range(10, 30)],
    ),
    "month": ("Name one month. Reply with one word.", list(calendar.month_name)[1:]),
    "city": (
        "Name one large American city. Reply with its name only.",
        ["New York", "New York City", "New Orleans", "Los Angeles", "San Francisco", "San Diego", "Chicago"],
    ),
    "sentence": (
        "In one short sentence, what is the capital of Australia?",
        [f"The capital of Australia is {city}." for city in ("Canberra", "Sydney", "Melbourne", "Perth")],
    ),
    "colours": (
        "Name two colours, as in: red and blue",
        [f"{a} and {b}" for a, b in product(["Red", "Blue", "Green"], ["red", "blue", "green", "yellow"])],
    ),
    "json": (
        'My laptop will not start and I present in an hour. Reply like {"priority": "low"}, as low or high.',
        ['{"priority": "low"}', '{"priority": "high"}'],
    ),
}


def conditional(backend: Backend, prompt: str, outputs: list[str]) -> tuple[dict[str, float], float]:
    """Each output's probability given a valid one, and P(valid), summed over tokenisations without any mask.

    Prefixes are left out once they hold less than a ten-thousandth of what has been found.
    """
    ids = {token: token_id for token_id, token in enumerate(backend.vocabulary.tokens)}
    found: Counter[str] = Counter()
    frontier = [(1.0, "", tuple(backend.encode_chat([{"role": "user", "content": prompt}], None)))]
    while frontier := sorted((entry for entry in frontier if entry[0] > 1e-4 * found.total()), reverse=True):
        batch, frontier = frontier[:16], frontier[16:]
        answers = backend.forward([Query(tokens) for _, _, tokens in batch])
        for (weight, text, tokens), (logits,) in zip(batch, answers, strict=True):
            following = weight * np.exp(logits.astype(float) - log_sum_exp(logits))
            if text in outputs:
                found[text] += following[list(backend.vocabulary.eos_ids)].sum()
            rests = [output[len(text) :] for output in outputs if output.startswith(text)]
            for piece in {rest[:end] for rest in rests for end in range(1, len(rest) + 1)}:
                if (token_id := ids.get(piece.encode())) is not None:
                    frontier.append((following[token_id], text + piece, (*tokens, token_id)))
    return {text: weight / found.total() for text, weight in found.items()}, found.total()


def total_variation(first: dict[str, float], second: dict[str, float]) -> float:
    return sum(abs(first.get(text, 0) - second.get(text, 0)) for text in {*first, *second}) / 2
