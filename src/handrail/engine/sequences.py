"""Parts that are one lexeme, and parts made of other parts."""

from __future__ import annotations

from typing import final

from mypy_extensions import i64

from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.filters import Filter
from handrail.engine.groups import TEXT_GROUPS
from handrail.engine.joints import keep, release
from handrail.engine.lexeme import Lexeme, Literal, literal_lexeme
from handrail.engine.outlook import Outlook
from handrail.engine.text import text_lexeme
from handrail.engine.threads import DONE, Continuation, Expansion, Part, expand
from handrail.engine.trie import spell_special


@final
class RegularPart(Part):
    """Under a `ban`, a word may go on into the next part (`runs_on`), or into this one (`runs_in`)."""

    def __init__(
        self, language: Expression, ban: Filter | None = None, runs_on: bool = False, runs_in: bool = False
    ) -> None:
        super().__init__()
        self.language = language
        self.ban = ban
        self.runs_on = runs_on and ban is not None
        self.runs_in = runs_in

    def _any_lexeme(self) -> Lexeme | None:
        found = self.lexeme(0)
        return self.lexeme(self.ban.tag_in_word()) if found is None and self.runs_in and self.ban else found

    def lexeme(self, tag: int) -> Lexeme | None:
        return text_lexeme(
            self.language if self.ban is None else self.ban.apply(self.language, tag, self.runs_on)
        )

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        lexeme = self.lexeme(tag)
        if lexeme is not None:
            out.emit(lexeme, then)

    def is_live(self) -> bool:
        return self._any_lexeme() is not None

    def is_exact(self) -> bool:
        return not self.runs_on and (self.lexeme(0) is not None or not self.is_live())

    def size(self) -> int:
        lexeme = self._any_lexeme()
        return UNBOUNDED if lexeme is None else len(lexeme.endings()[0][0])

    def bound(self) -> int:
        lexeme = None if self.ban is None else self._any_lexeme()  # a ban's state may force a longer text
        return self.size() if lexeme is None else lexeme.longest_ending()


@final
class SpecialPart(Part):
    def __init__(self, name: bytes) -> None:
        super().__init__()
        self._lexeme = literal_lexeme(spell_special(name))

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        out.emit(self._lexeme, then)

    def size(self) -> int:
        return 1


@final
class Break(Part):
    """Ends a stretch of banned-word checking: it matches no text, and only where no word is pending."""

    def __init__(self, ban: Filter) -> None:
        super().__init__()
        self.ban = ban

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        if self.ban.can_break(tag):
            out.resume(then, 0)

    def size(self) -> int:
        return 0


class Group(Part):
    def __init__(self, parts: list[Part]) -> None:
        super().__init__()
        self.parts = parts
        self.counts_tokens = any(part.counts_tokens for part in parts)

    def is_exact(self) -> bool:
        return all(part.is_exact() for part in self.parts)


class _Static(Continuation):
    """A continuation made once for its place, so that equal threads are the same thread."""

    def __init__(self, parent: Continuation) -> None:
        super().__init__(parent)
        self.then = parent
        self.following: Continuation | None = None
        self._outlook: Outlook | None = None

    def __del__(self) -> None:
        keep([self.then, self.following])
        self.parent = self.following = None
        self.then = DONE
        release()

    def outlook(self) -> Outlook:
        if self._outlook is None:
            groups: i64 = 0
            for thread in expand(self, 0).threads:
                groups |= thread.lexeme.first_groups()
            self._outlook = Outlook(groups & TEXT_GROUPS)
        return self._outlook


@final
class _Next(_Static):
    def __init__(self, part: Part, then: Continuation) -> None:
        super().__init__(then)
        self.part = part

    def resume(self, tag: int, out: Expansion) -> None:
        self.part.begin(self.then, tag, out)

    def own_size(self, tag: int) -> int:
        return self.part.size()

    def own_bound(self) -> int:
        return self.part.bound()


@final
class SequencePart(Group):
    def __init__(self, parts: list[Part]) -> None:
        super().__init__(parts)
        self._chains: dict[Continuation, Continuation] = {}

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        chain = self._chains.get(then)
        if chain is None:
            chain = then
            for part in reversed(self.parts):
                chain = _Next(part, chain)
            self._chains[then] = chain
        out.resume(chain, tag)

    def is_live(self) -> bool:
        return all(part.is_live() for part in self.parts)

    def size(self) -> int:
        return sum([part.size() for part in self.parts])

    def bound(self) -> int:
        return sum([part.bound() for part in self.parts])


@final
class ChoicePart(Group):
    def __init__(self, parts: list[Part]) -> None:
        super().__init__([part for part in parts if part.is_live()])
        self._size = -1

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        for part in self.parts:
            part.begin(then, tag, out)

    def is_live(self) -> bool:
        return bool(self.parts)

    def size(self) -> int:
        if self._size < 0:
            self._size = min([part.size() for part in self.parts])
        return self._size

    def bound(self) -> int:
        return max([part.bound() for part in self.parts if part.size() == self.size()])


@final
class RepeatPart(Group):
    def __init__(self, part: Part, low: int, high: int) -> None:
        super().__init__([part] if part.is_live() else [])
        self.low = low
        self.high = high if self.parts else 0
        self._starts: dict[Continuation, Continuation] = {}

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        start = self._starts.get(then)
        if start is None:
            is_optional = not self.parts or self.parts[0].size() == 0
            start = self._starts[then] = _Turn(self, 0 if is_optional else self.low, self.high, then)
        out.resume(start, tag)

    def is_live(self) -> bool:
        return self.low == 0 or bool(self.parts)

    def size(self) -> int:
        return self.low * self.parts[0].size() if self.low else 0

    def bound(self) -> int:
        return self.low * self.parts[0].bound() if self.low else 0


@final
class _Turn(_Static):
    def __init__(self, repeat: RepeatPart, low: int, high: int, then: Continuation) -> None:
        super().__init__(then)
        self.repeat = repeat
        self.low = low
        self.high = high

    def resume(self, tag: int, out: Expansion) -> None:
        out.is_ambiguous = True  # a turn that matches no text comes straight back here
        if self.low == 0:
            out.resume(self.then, tag)
        if self.high > 0:
            if self.following is None:
                high = self.high if self.high == UNBOUNDED else self.high - 1
                is_same = self.low == 0 and high == self.high
                self.following = (
                    self if is_same else _Turn(self.repeat, max(self.low - 1, 0), high, self.then)
                )
            self.repeat.parts[0].begin(self.following, tag, out)

    def own_size(self, tag: int) -> int:
        return self.low * self.repeat.parts[0].size() if self.low else 0

    def own_bound(self) -> int:
        return self.low * self.repeat.parts[0].bound() if self.low else 0


@final
class CappedPart(Group):
    """A regular part that is brought to its end once it has run for `max_tokens` tokens."""

    def __init__(self, part: Part, max_tokens: int) -> None:
        super().__init__([part])
        self.counts_tokens = True
        self.max_tokens = max_tokens

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        self.parts[0].begin(_Deadline(out.token_count() + self.max_tokens, then), tag, out)

    def is_live(self) -> bool:
        return self.parts[0].is_live()

    def size(self) -> int:
        return self.parts[0].size()

    def bound(self) -> int:
        return self.parts[0].bound()


@final
class _Deadline(Continuation):
    def __init__(self, token_count: int, then: Continuation) -> None:
        super().__init__(then)
        self.token_count = token_count
        self.then = then

    def resume(self, tag: int, out: Expansion) -> None:
        out.resume(self.then, tag)

    def outlook(self) -> Outlook:
        return self.then.outlook()

    def after_token(self, lexeme: Lexeme, token_count: int) -> list[Lexeme]:
        if token_count < self.token_count or isinstance(lexeme, Literal):
            return [lexeme]
        return [Literal(data, 0, 0, tag) for data, tag in lexeme.endings()[:1] if data]
