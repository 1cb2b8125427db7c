"""A parser state is a set of threads: a lexeme being read, and a continuation that says what follows."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from handrail.engine.expression import UNBOUNDED
from handrail.engine.groups import ALL_GROUPS
from handrail.engine.joints import Joint
from handrail.engine.lexeme import Lexeme
from handrail.engine.outlook import ANY_OUTLOOK, NO_OUTLOOK, Outlook
from handrail.engine.spelling import BACKSLASH, QUOTE
from handrail.errors import LimitError
from handrail.limits import STEP_WORK

# Which of the tokens that reach a continuation must be tried one by one, because their very text matters.
SURE: Final = 0
DOUBTED_IF_CLOSED: Final = 1  # only those that close the quoted string before it
DOUBTED: Final = 2


@mypyc_attr(acyclic=True)
class Continuation:
    """What follows a lexeme. It is immutable, and expanded only when something reaches it.

    `resume` offers only threads that can be finished, unless their continuation is in `doubt`.
    The sizes serve token budgets: they count bytes up to `parent`, which counts the rest.
    """

    def __init__(self, parent: Continuation | None) -> None:
        self.parent = parent
        self.reads_text = False  # so a mask may be in `doubt`
        self.has_many_threads = False  # so masks ask only for those they want
        self.expanded: State | None = None  # kept by a `Machine`, for tag 0 and for the others
        self.expanded_by_tag: dict[int, State] | None = None
        self._rest = -1
        self._bound = -1

    def resume(self, tag: int, out: Expansion) -> None:
        raise NotImplementedError

    def resume_together(self, group: list[Continuation], tag: int, out: Expansion) -> None:
        """Resume, as one, all that were gathered under the same key."""
        raise NotImplementedError

    def doubt(self, text: Trail) -> int:
        """Asked only if it `reads_text`."""
        return DOUBTED

    def outlook(self) -> Outlook:
        return ANY_OUTLOOK

    def after_token(self, lexeme: Lexeme, token_count: int) -> list[Lexeme]:
        """What the thread's lexeme becomes between tokens, in a part that `counts_tokens`."""
        return [lexeme]

    def own_size(self, tag: int) -> int:
        """The size of a short way on, which always begins with a thread that makes it smaller."""
        return 0

    def own_bound(self) -> int:
        """A quick bound on the bytes of that way, whatever the tag."""
        return self.own_size(0)

    def rival_ending(self) -> int:
        """If it `reads_text`: the longest ending of a lexeme that may have to take the place of its own."""
        return 0

    def shortcut(self, tag: int) -> tuple[int, Continuation] | None:
        """Where many tags go on alike: a number of bytes, and the continuation whose way then follows."""
        return None

    def size(self, tag: int) -> int:
        parent = self.parent
        if parent is None:
            return self.own_size(tag)
        return self.own_size(tag) + (parent._rest if parent._rest >= 0 else parent._total(False))

    def bound(self) -> int:
        return self._bound if self._bound >= 0 else self._total(True)

    def _known(self, is_bound: bool) -> int:
        return self._bound if is_bound else self._rest

    def _total(self, is_bound: bool) -> int:
        pending: list[Continuation] = [self]
        while pending:
            link = pending[-1]
            parent = link.parent
            if link._known(is_bound) >= 0:
                pending.pop()
            elif parent is not None and parent._known(is_bound) < 0:
                pending.append(parent)
            elif isinstance(link, Fork) and any(branch._known(is_bound) < 0 for branch in link.branches):
                pending += link.branches
            elif is_bound:
                link._bound = max(link.own_bound() + (0 if parent is None else parent._bound), 0)
            else:
                link._rest = max(link.own_size(0) + (0 if parent is None else parent._rest), 0)
        return self._known(is_bound)


@final
@mypyc_attr(acyclic=True)
class Done(Continuation):
    def resume(self, tag: int, out: Expansion) -> None:
        out.is_complete = True

    def outlook(self) -> Outlook:
        return NO_OUTLOOK


DONE: Final = Done(None)


@final
@mypyc_attr(acyclic=True)
class Fork(Continuation):
    """Several continuations behind one thread, so that ambiguity does not multiply with depth."""

    def __init__(self, branches: list[Continuation], is_joint: bool = False) -> None:
        super().__init__(None)
        self.branches = branches
        self.reads_text = any(branch.reads_text for branch in branches)
        self._joint = Joint(branches) if is_joint else None

    def resume(self, tag: int, out: Expansion) -> None:
        for branch in self.branches:
            out.resume(branch, tag)

    def doubt(self, text: Trail) -> int:
        return max([branch.doubt(text) for branch in self.branches if branch.reads_text])

    def own_size(self, tag: int) -> int:
        return min([branch._total(False) for branch in self.branches])

    def own_bound(self) -> int:
        return max([branch.bound() for branch in self.branches])


@mypyc_attr(acyclic=True)
class Switch(Continuation):
    """Only passes on to another continuation, which the tag picks."""

    def branch(self, tag: int) -> Continuation:
        raise NotImplementedError

    def resume(self, tag: int, out: Expansion) -> None:
        out.resume(self.branch(tag), 0)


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
@mypyc_attr(acyclic=True)
class Thread:
    def __init__(self, lexeme: Lexeme, then: Continuation) -> None:
        self.lexeme = lexeme
        self.then = then


@final
@mypyc_attr(acyclic=True)
class State:
    """Every thread at one point, with what a `Machine` and a mask builder have learnt about it."""

    def __init__(self, threads: tuple[Thread, ...], is_complete: bool) -> None:
        self.threads = threads
        self.is_complete = is_complete
        self.depends_on_text = False  # as an expansion: the text before it could have changed it
        self.successors: dict[bytes, State] | None = None
        self.plan: object = None


@final
@mypyc_attr(acyclic=True)
class Trail:
    """The text so far, as a chain of stretches; a matcher adds one for each token."""

    def __init__(self, parent: Trail | None, data: bytes, state: State) -> None:
        self.parent = parent
        # A far ancestor, freed after `parent`. It keeps the freeing of a long chain from recursing deeply.
        self._anchor = parent
        self.data = data
        self.state = state
        self.offset: i64 = len(data)
        self.token_count: i64 = 0
        self.witness: list[int] | None = None  # tokens known to finish within the budget, last first
        if parent is not None:
            self.offset += parent.offset
            self.token_count = parent.token_count + 1
            while parent is not None and parent.token_count > self.token_count & (self.token_count - 1):
                parent = parent._anchor
            self._anchor = parent

    def text_since(self, start: int) -> bytes | None:
        """The text from this byte offset on, or None if it is not known."""
        pieces: list[bytes] = []
        trail: Trail | None = self
        while trail is not None and start >= 0:
            begins = trail.offset - len(trail.data)
            if begins <= start:
                pieces.append(trail.data[start - begins :])
                pieces.reverse()
                return b"".join(pieces)
            pieces.append(trail.data)
            trail = trail.parent
        return None

    def last_string(self) -> bytes | None:
        """The body and closing quote of the quoted string that the text ends with, if it is known."""
        text = b""
        pieces: list[bytes] = []
        trail: Trail | None = self
        while trail is not None:
            pieces.append(trail.data)
            if QUOTE in trail.data or trail.parent is None:
                pieces.reverse()
                text, pieces = b"".join(pieces) + text, []
                at = text.rfind(b'"', 0, len(text) - 1)
                while at > 0 and text[at - 1] == BACKSLASH:  # a quote inside the body is escaped
                    at = text.rfind(b'"', 0, at)
                if at > 0 or (at == 0 and trail.parent is None):
                    return text[at + 1 :]
            trail = trail.parent
        return None


@final
@mypyc_attr(acyclic=True)
class Expansion:
    """Gathers the threads at one point: after the text `before`, or after any text if that is None."""

    def __init__(self, before: Trail | None, is_between_tokens: bool = False) -> None:
        self.threads: list[Thread] = []
        self.is_complete = False
        self.is_ambiguous = False
        self.has_read_text = False
        self.wanted: i64 = ALL_GROUPS  # threads that begin with none of these groups may be left out
        self._before = before
        self._is_between_tokens = is_between_tokens
        self._next: Continuation | None = None
        self._next_tag = 0
        self._waiting: list[tuple[Continuation, int]] | None = None
        self._resumed: set[tuple[Continuation, int]] | None = None
        self._gathered: dict[tuple[object, int], list[Continuation]] | None = None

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

    def gather(self, key: object, tag: int, member: Continuation) -> None:
        """Hold `member` back until all with this key and tag are known."""
        if self._gathered is None:
            self._gathered = {}
        self._gathered.setdefault((key, tag), []).append(member)

    def text(self) -> Trail | None:
        self.has_read_text = True
        return self._before

    def offset(self) -> int:
        """The bytes before this point, or -1."""
        before = self.text()
        return -1 if before is None else before.offset

    def text_since(self, start: int) -> bytes | None:
        before = self.text()
        return None if before is None else before.text_since(start)

    def last_string(self) -> bytes | None:
        before = self.text()
        return None if before is None else before.last_string()

    def token_count(self) -> int:
        """How many whole tokens came before this point."""
        before = self.text()
        return UNBOUNDED if before is None else before.token_count - (0 if self._is_between_tokens else 1)

    def settle(self) -> State:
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
                key, group = self._gathered.popitem()
                group[0].resume_together(group, key[1], self)
            else:
                state = State(tuple(self.threads), self.is_complete)
                state.depends_on_text = self.has_read_text
                return state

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
        f"the constraint is so ambiguous that a step needs over {STEP_WORK:,} threads (STEP_WORK)"
    )


def expand(then: Continuation, tag: int, wanted: i64 = ALL_GROUPS) -> State:
    """What follows `then`, whatever the text before it."""
    out = Expansion(None)
    out.wanted = wanted
    out.resume(then, tag)
    return out.settle()
