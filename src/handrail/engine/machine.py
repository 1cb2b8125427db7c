"""Runs a part over bytes, remembering each transition, so that text met before costs one look-up."""

from __future__ import annotations

from typing import Final, final

from mypy_extensions import i64

from handrail.engine.cache import Memoising, charge, give_back, lend
from handrail.engine.groups import ALL_GROUPS
from handrail.engine.lexeme import Lexeme
from handrail.engine.threads import DONE, Continuation, Expansion, Part, State, Thread, Trail, expand
from handrail.engine.work import begin_call

_STATE_BYTES: Final = 900
TOKEN_BYTES: Final = 256  # anything longer is a whole text
_CHARGE_EVERY: Final = 32
_NO_STATE: Final = State((), False)


@final
class _Memory(Memoising):
    """Where the remembered states hang. They are hidden from the collector, so their cycles are cut here."""

    def __init__(self) -> None:
        self.start: State | None = None
        self.continuations: list[Continuation] = []
        self.states: list[State] = []  # those with successors
        self.state_count = 0

    def count_state(self) -> None:
        self.state_count += 1
        if self.state_count % _CHARGE_EVERY == 0:
            lend(self)
            charge(_STATE_BYTES * _CHARGE_EVERY)

    def forget(self) -> None:
        continuations, states = self.continuations, self.states
        self.start = None
        self.continuations, self.states = [], []
        self.state_count = 0
        for state in states:
            state.successors = None
        for continuation in continuations:
            continuation.expanded = None
            continuation.expanded_by_tag = None


@final
class Machine:
    def __init__(self, part: Part) -> None:
        self.part = part
        self._memory = _Memory()
        self._complete = State((), True)

    def __del__(self) -> None:
        memory = self._memory
        give_back(memory, memory.state_count // _CHARGE_EVERY * _CHARGE_EVERY * _STATE_BYTES)
        memory.forget()

    def start(self) -> Trail:
        start = self._memory.start
        if start is None:
            out = Expansion(Trail(None, b"", _NO_STATE), True)
            self.part.begin(DONE, 0, out)
            start = self._memory.start = out.settle()
        return Trail(None, b"", start)

    def expand(self, then: Continuation, tag: int, wanted: i64 = ALL_GROUPS) -> State:
        """What follows `then`, whatever the text before it; at least the threads that begin as `wanted`."""
        if then is DONE:  # all machines share it
            return self._complete
        by_tag = then.expanded_by_tag
        state = then.expanded if tag == 0 else None if by_tag is None else by_tag.get(tag)
        if state is None and then.has_many_threads and wanted != ALL_GROUPS:
            return expand(then, tag, wanted)
        if state is None:
            state = expand(then, tag)
            memory = self._memory
            memory.count_state()
            memory.continuations.append(then)
            if tag == 0:
                then.expanded = state
            elif by_tag is None:
                then.expanded_by_tag = {tag: state}
            else:
                by_tag[tag] = state
        return state

    def consume(self, trail: Trail, data: bytes) -> Trail | None:
        """The trail after these bytes, or None if they break the constraint. Each byte is a call."""
        return self._after(trail, data, True)

    def proceed(self, trail: Trail, data: bytes) -> Trail | None:
        """As `consume`, within the work of a call under way."""
        return self._after(trail, data, False)

    def _after(self, trail: Trail, data: bytes, begins_calls: bool) -> Trail | None:
        state = trail.state
        successors = state.successors
        following = None if successors is None else successors.get(data)
        if following is None:
            following = self._read(trail, data, begins_calls)
        return None if following is None else Trail(trail, data, following)

    def _read(self, trail: Trail, data: bytes, begins_calls: bool) -> State | None:
        start = state = trail.state
        is_general = True
        size: i64 = len(data)
        at: i64 = 0
        while at < size:
            if begins_calls:
                begin_call()
            lexeme: Lexeme | None = None
            then: Continuation = DONE
            survivors: list[Thread] | None = None
            for thread in state.threads:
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
                    if begins_calls:
                        begin_call()
                    lexeme = lexeme.step(data[at])
                    at += 1
                if lexeme is None:
                    return None
                state = self._settle_one(lexeme, then, state)
            else:
                state = self._settle(_distinct(survivors))
            if state.depends_on_text:
                out = Expansion(Trail(trail, data[:at], _NO_STATE), at == size)
                for thread in survivors or ([] if lexeme is None else [Thread(lexeme, then)]):
                    out.emit(thread.lexeme, thread.then)
                state = out.settle()
                is_general = False
        if not state.threads and not state.is_complete:
            return None
        if state is start or _are_same(state, start):
            return start
        if is_general and 0 < size <= TOKEN_BYTES:
            self._memory.count_state()
            successors = start.successors
            if successors is None:
                successors = start.successors = {}
                self._memory.states.append(start)
            successors[data] = state
        return state

    def _settle_one(self, lexeme: Lexeme, then: Continuation, before: State) -> State:
        if not lexeme.accepting:
            is_same = (
                len(before.threads) == 1 and before.threads[0].lexeme is lexeme and not before.depends_on_text
            )
            return before if is_same and not before.is_complete else State((Thread(lexeme, then),), False)
        following = self.expand(then, lexeme.tag)
        return following if lexeme.is_spent else _with_threads([Thread(lexeme, then)], following)

    def _settle(self, survivors: list[Thread]) -> State:
        ended: Thread | None = None
        for thread in survivors:
            if thread.lexeme.accepting:
                if ended is not None:  # several end at once, and what follows them may merge
                    out = Expansion(None)
                    for each in survivors:
                        out.emit(each.lexeme, each.then)
                    return out.settle()
                ended = thread
        if ended is None:
            return State(tuple(survivors), False)
        if ended.lexeme.is_spent:
            survivors = [thread for thread in survivors if thread is not ended]
        return _with_threads(survivors, self.expand(ended.then, ended.lexeme.tag))

    def next_bytes(self, trail: Trail, most: int) -> list[int]:
        """The bytes that can come next, up to `most` of them."""
        found: list[int] = []
        for byte in sorted({byte for thread in trail.state.threads for byte in thread.lexeme.next_bytes()}):
            if len(found) < most and self.consume(trail, bytes([byte])) is not None:
                found.append(byte)
        return found

    def forced_bytes(self, start: Trail, most: int) -> bytes:
        forced = bytearray()
        trail: Trail | None = start
        while trail is not None and not trail.state.is_complete and len(forced) < most:
            options = bytes(self.next_bytes(trail, 2))
            if len(options) != 1:
                break
            forced += options
            trail = self.consume(trail, options)
        return bytes(forced)

    def match_ends(self, text: str, start: int) -> list[int]:
        """Every offset at which a match that begins at `start` can end."""
        trail: Trail | None = self.start()
        ends: list[int] = []
        at = start
        while trail is not None:
            if trail.state.is_complete:
                ends.append(at)
            trail = self.consume(trail, text[at].encode(errors="surrogatepass")) if at < len(text) else None
            at += 1
        return ends


def _with_threads(threads: list[Thread], following: State) -> State:
    state = State(tuple(threads) + following.threads, following.is_complete)
    state.depends_on_text = following.depends_on_text
    return state


def _are_same(first: State, second: State) -> bool:
    if len(first.threads) != len(second.threads) or first.is_complete != second.is_complete:
        return False
    for index in range(len(first.threads)):
        one, other = first.threads[index], second.threads[index]
        if one.lexeme is not other.lexeme or one.then is not other.then:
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
