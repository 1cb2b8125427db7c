"""A parser state is a set of threads: a lexeme being read, and a continuation that says what follows."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import i64

from handrail.engine.expression import UNBOUNDED
from handrail.engine.groups import ALL_GROUPS
from handrail.engine.lexeme import Lexeme
from handrail.errors import LimitError
from handrail.limits import STEP_WORK


class Continuation:
    """What follows a lexeme. It is immutable, and expanded only when something reaches it.

    `resume` offers only threads that can be finished, unless their continuation `is_doubtful`.
    The sizes serve token budgets: they count bytes up to `parent`, which counts the rest.
    """

    def __init__(self, parent: Continuation | None) -> None:
        self.parent = parent
        self.reads_text = False  # `is_doubtful` may be true
        self._rest = -1
        self._bound = -1

    def resume(self, tag: int, out: Expansion) -> None:
        raise NotImplementedError

    def resume_together(self, group: list[Continuation], out: Expansion) -> None:
        """Resume, as one, all that were gathered under the same key."""
        raise NotImplementedError

    def is_doubtful(self, position: Position) -> bool:
        """Whether tokens that reach this must be tried one by one, because their very text matters."""
        return False

    def first_groups(self) -> i64:
        """The groups of the bytes that can come next, or more."""
        return ALL_GROUPS

    def after_token(self, lexeme: Lexeme, token_count: int) -> list[Lexeme]:
        """What the thread's lexeme becomes between tokens, in a part that `counts_tokens`."""
        return [lexeme]

    def own_size(self, tag: int) -> int:
        """The size of a short way on, which always begins with a thread that makes it smaller."""
        return 0

    def own_bound(self) -> int:
        """A quick bound on the bytes of that way, whatever the tag."""
        return self.own_size(0)

    def size(self, tag: int) -> int:
        parent = self.parent
        return self.own_size(tag) + (0 if parent is None else parent._total(False))

    def bound(self) -> int:
        return self._bound if self._bound >= 0 else self._total(True)

    def _total(self, is_bound: bool) -> int:
        chain: list[Continuation] = []
        link: Continuation | None = self
        while link is not None and (link._bound if is_bound else link._rest) < 0:
            chain.append(link)
            link = link.parent
        total = 0 if link is None else link._bound if is_bound else link._rest
        while chain:
            link = chain.pop()
            if is_bound:
                total = link._bound = total + link.own_bound()
            else:
                total = link._rest = total + link.own_size(0)
        return total


@final
class Done(Continuation):
    def resume(self, tag: int, out: Expansion) -> None:
        out.is_complete = True

    def first_groups(self) -> i64:
        return 0


DONE: Final = Done(None)


@final
class Fork(Continuation):
    """Several continuations behind one thread, so that ambiguity does not multiply with depth."""

    def __init__(self, branches: list[Continuation]) -> None:
        super().__init__(None)
        self.branches = branches
        self.reads_text = any(branch.reads_text for branch in branches)

    def resume(self, tag: int, out: Expansion) -> None:
        for branch in self.branches:
            out.resume(branch, tag)

    def is_doubtful(self, position: Position) -> bool:
        return any(branch.is_doubtful(position) for branch in self.branches)

    def own_size(self, tag: int) -> int:
        return min([branch._total(False) for branch in self.branches])

    def own_bound(self) -> int:
        return max([branch.bound() for branch in self.branches])


class Part:
    """A compiled constraint, or a piece of one."""

    def __init__(self) -> None:
        self.counts_tokens = False

    def begin(self, then: Continuation, tag: int, out: Expansion) -> None:
        """`tag` is the one that the text before ended with."""
        raise NotImplementedError

    def is_live(self) -> bool:
        return True

    def is_exact(self) -> bool:
        """Whether every thread that it offers can be finished."""
        return True

    def size(self) -> int:
        """The size of a short text, as `Continuation.own_size` counts."""
        raise NotImplementedError

    def bound(self) -> int:
        return self.size()


@final
class Thread:
    def __init__(self, lexeme: Lexeme, then: Continuation) -> None:
        self.lexeme = lexeme
        self.then = then


@final
class Position:
    """The state after some text, with the way back to the start. `data` is the last stretch of it."""

    def __init__(
        self, parent: Position | None, data: bytes, threads: list[Thread], is_complete: bool
    ) -> None:
        self.parent = parent
        self.data = data
        self.threads = threads
        self.is_complete = is_complete
        self.is_finished = False
        self.relies_on_text = False  # in a trial completion: a step on the way here read earlier text
        self.offset: int = len(data) + (0 if parent is None else parent.offset)
        self.token_count: int = 0 if parent is None else parent.token_count + 1
        self.witness: list[int] | None = None  # tokens known to finish within the budget, last first

    def text_since(self, start: int) -> bytes | None:
        """The text from this byte offset on, or None if it is not known."""
        pieces: list[bytes] = []
        position: Position | None = self
        while position is not None and start >= 0:
            begins = position.offset - len(position.data)
            if begins <= start:
                pieces.append(position.data[start - begins :])
                pieces.reverse()
                return b"".join(pieces)
            pieces.append(position.data)
            position = position.parent
        return None


@final
class Expansion:
    """Gathers the threads at one point of the text, `consumed` bytes into `data`, which follows `before`.

    While a mask is computed the point stands for many tokens at once, and there is no `before`.
    """

    def __init__(self, before: Position | None, data: bytes, consumed: int) -> None:
        self.threads: list[Thread] = []
        self.is_complete = False
        self.is_ambiguous = False
        self.offset = -1 if before is None else before.offset + consumed
        self._before = before
        self._data = data
        self._consumed = consumed
        self._next: Continuation | None = None
        self._next_tag = 0
        self._waiting: list[tuple[Continuation, int]] | None = None
        self._resumed: set[tuple[Continuation, int]] | None = None
        self._gathered: dict[object, list[Continuation]] | None = None

    def emit(self, lexeme: Lexeme, then: Continuation) -> None:
        if not lexeme.is_spent:
            self.threads.append(Thread(lexeme, then))
        if lexeme.accepting:
            self.resume(then, lexeme.tag)

    def resume(self, then: Continuation, tag: int) -> None:
        if self._next is None:
            self._next = then
            self._next_tag = tag
            return
        self.is_ambiguous = True
        if self._waiting is None:
            self._waiting = []
        self._waiting.append((then, tag))

    def gather(self, key: object, member: Continuation) -> None:
        """Hold `member` back until all with this key are known."""
        if self._gathered is None:
            self._gathered = {}
        self._gathered.setdefault(key, []).append(member)

    def token_count(self) -> int:
        """How many whole tokens came before this point."""
        if self._before is None:
            return UNBOUNDED
        return self._before.token_count + (1 if self._data and self._consumed == len(self._data) else 0)

    def text_since(self, start: int) -> bytes | None:
        if self._before is None:
            return None
        return Position(self._before, self._data[: self._consumed], self.threads, False).text_since(start)

    def settle(self) -> None:
        """Resume continuations until only threads are left."""
        while True:
            then, tag = self._next, self._next_tag
            self._next = None
            if then is None and self._waiting:
                then, tag = self._waiting.pop()
            if then is not None:
                if not self.is_ambiguous or self._is_new(then, tag):
                    then.resume(tag, self)
            elif self._gathered:
                group = self._gathered.popitem()[1]
                group[0].resume_together(group, self)
            else:
                return

    def _is_new(self, then: Continuation, tag: int) -> bool:
        if self._resumed is None:
            self._resumed = set()
        size = len(self._resumed)
        if size + len(self.threads) > STEP_WORK:
            raise too_much_work()
        self._resumed.add((then, tag))
        return len(self._resumed) > size


def too_much_work() -> LimitError:
    return LimitError(
        f"the constraint is so ambiguous that one step needs over {STEP_WORK:,} threads (STEP_WORK)"
    )


def expand(then: Continuation, tag: int) -> Expansion:
    """What follows `then`, whatever the text before it."""
    out = Expansion(None, b"", 0)
    out.resume(then, tag)
    out.settle()
    return out


def begin(part: Part) -> Position:
    out = Expansion(Position(None, b"", [], False), b"", 0)
    part.begin(DONE, 0, out)
    out.settle()
    return Position(None, b"", out.threads, out.is_complete)


def consume(position: Position, data: bytes) -> Position | None:
    """The position after these bytes, or None if they break the constraint."""
    threads = position.threads
    is_complete = position.is_complete
    size: i64 = len(data)
    at: i64 = 0
    while at < size:
        lexeme: Lexeme | None = None
        then: Continuation = DONE
        survivors: list[Thread] | None = None
        for thread in threads:
            stepped = thread.lexeme.step(data[at])
            if stepped is None:
                continue
            if lexeme is None:
                lexeme, then = stepped, thread.then
                continue
            if survivors is None:
                survivors = [Thread(lexeme, then)]
            survivors.append(Thread(stepped, thread.then))
        at += 1
        if survivors is None:  # a lone thread runs on by itself until its lexeme can end
            while lexeme is not None and at < size and not lexeme.accepting:
                lexeme = lexeme.step(data[at])
                at += 1
            if lexeme is None:
                return None
            if not lexeme.accepting:
                if len(threads) > 1 or lexeme is not threads[0].lexeme:
                    threads = [Thread(lexeme, then)]
                return Position(position, data, threads, False)
        out = Expansion(position, data, at)
        if survivors is not None:
            for thread in _distinct(survivors):
                out.emit(thread.lexeme, thread.then)
        elif lexeme is not None:
            out.emit(lexeme, then)
        out.settle()
        threads = out.threads
        is_complete = out.is_complete
    if _are_same(threads, position.threads):
        threads = position.threads
    return Position(position, data, threads, is_complete) if threads or is_complete else None


def _are_same(threads: list[Thread], others: list[Thread]) -> bool:
    if len(threads) != len(others):
        return False
    for index in range(len(threads)):
        if threads[index].lexeme is not others[index].lexeme or threads[index].then is not others[index].then:
            return False
    return True


def _distinct(threads: list[Thread]) -> list[Thread]:
    if len(threads) > 16:
        return list({(id(thread.lexeme), id(thread.then)): thread for thread in threads}.values())
    for index in range(len(threads) - 1, 0, -1):
        thread = threads[index]
        for other in range(index):
            if threads[other].lexeme is thread.lexeme and threads[other].then is thread.then:
                threads.pop(index)
                break
    return threads


def next_bytes(position: Position, most: int) -> list[int]:
    """The bytes that can come next, up to `most` of them."""
    found: list[int] = []
    for byte in sorted({byte for thread in position.threads for byte in thread.lexeme.next_bytes()}):
        if len(found) < most and consume(position, bytes([byte])) is not None:
            found.append(byte)
    return found


def match_ends(part: Part, text: str, start: int) -> list[int]:
    """Every offset at which a match that begins at `start` can end."""
    position: Position | None = begin(part)
    ends: list[int] = []
    at = start
    while position is not None:
        if position.is_complete:
            ends.append(at)
        position = consume(position, text[at].encode(errors="surrogatepass")) if at < len(text) else None
        at += 1
    return ends
