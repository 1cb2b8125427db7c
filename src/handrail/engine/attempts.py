"""What a search looks for, as the state of one attempt at a match: in a regex, or in a list of phrases."""

from __future__ import annotations

from typing import Final, final

from handrail.engine.assertions import START, Ahead, Behind, consume, ends, skip
from handrail.engine.charset import ALL_CHARS, CharSet, Partition, class_each, one_char, one_class, refine_all
from handrail.engine.expression import EMPTY, NOTHING, UNBOUNDED, Expression
from handrail.engine.operators import ANYTHING, Chars, Concat, Either, Repeat
from handrail.engine.phrases import Phrases, is_word_char, needs_boundary, word_chars
from handrail.engine.unicode import fold
from handrail.engine.words import Words, WordSet

END: Final = -1


class Attempt:
    """Attempts with the same `key` have the same future.

    One finds nothing that an earlier one of its `family` does not, unless it `owes` fewer characters.
    """

    def __init__(self, key: int) -> None:
        self.key = key
        self.family: object = key
        self.owes = 0

    def after(self, previous: int, code: int) -> Attempt | None:
        raise NotImplementedError

    def ending(self, previous: int, code: int) -> Expression:
        """What must follow `code`, which may be `END`, for a match to end just before it."""
        raise NotImplementedError

    def classes(self) -> tuple[Partition, Partition]:
        """The characters that it and its successors tell apart: as `code`, and as `previous`."""
        raise NotImplementedError


@final
class RegexAttempt(Attempt):
    def __init__(self, tree: Expression) -> None:
        super().__init__(tree.id)
        self.tree = tree
        run, rest = (tree.head, tree.tail) if isinstance(tree, Concat) else (tree, EMPTY)
        if not (isinstance(run, Repeat) and isinstance(run.body, Chars)):
            return
        if run.high == UNBOUNDED or (rest is EMPTY and run.low == run.high):
            self.family = (run.body.id, rest.id, run.high == UNBOUNDED)
            self.owes = run.low

    def after(self, previous: int, code: int) -> Attempt | None:
        rest = consume(self.tree, previous, code)
        return None if rest is NOTHING else RegexAttempt(rest)

    def ending(self, previous: int, code: int) -> Expression:
        if code == END:
            return ANYTHING if ends(self.tree, previous) else NOTHING
        return skip(self.tree, previous, code)

    def classes(self) -> tuple[Partition, Partition]:
        read: set[CharSet] = {ALL_CHARS}
        recalled: set[CharSet] = {ALL_CHARS}
        pending, seen = [self.tree], set[int]()
        while pending:
            tree = pending.pop()
            if tree.id in seen:
                continue
            seen.add(tree.id)
            if isinstance(tree, Concat):
                pending += [tree.head, tree.tail]
            elif isinstance(tree, Either):
                pending += tree.options
            elif isinstance(tree, Repeat):
                pending.append(tree.body)
            elif isinstance(tree, Ahead):
                pending.append(tree.rest)
            elif isinstance(tree, Behind):
                recalled.add(tree.members)
            elif isinstance(tree, WordSet):
                read.update([one_char(ord(char)) for char in set("".join(tree.words.suffixes()))])
            else:
                read.add(tree.alphabet)
        return _telling_apart(read | recalled), _telling_apart(recalled)


@final
class PhraseAttempt(Attempt):
    """`needs_edge`: a phrase that is complete here counts only if no word character follows."""

    def __init__(self, phrases: Phrases, words: Words, needs_edge: bool = False) -> None:
        super().__init__(int(words.start) << 25 | int(words.depth) << 1 | needs_edge)
        self.phrases = phrases
        self.words = words
        self.needs_edge = needs_edge

    def after(self, previous: int, code: int) -> Attempt | None:
        phrases = self.phrases
        is_in_word = previous != START and is_word_char(previous)
        if self.words.depth == 0 and phrases.checks_start and is_in_word and needs_boundary(code):
            return None
        words = self.words.after(code if phrases.is_case_sensitive else fold(code))
        if words is None:
            return None
        return PhraseAttempt(phrases, words, phrases.checks_end and needs_boundary(code))

    def ending(self, previous: int, code: int) -> Expression:
        runs_on = self.needs_edge and code != END and is_word_char(code)
        return ANYTHING if self.words.ends_here() and not runs_on else NOTHING

    def classes(self) -> tuple[Partition, Partition]:
        kinds = _telling_apart({ALL_CHARS, word_chars()})
        used = self.phrases.in_each_case([ord(char) for char in set("".join(self.words.words))])
        return kinds.refine(class_each(sorted(set(used)))), kinds


def _telling_apart(sets: set[CharSet]) -> Partition:
    return refine_all([one_class(members) for members in sets])
