"""A mask is the union of pieces: scan from the root, then scan each exit with the threads that follow."""

from __future__ import annotations

from typing import Final, final

from librt.vecs import append, extend, vec
from mypy_extensions import i32, mypyc_attr

from handrail.engine.bitmasks import copy_of, has_token, set_token, set_tokens, tokens_in
from handrail.engine.machine import Machine
from handrail.engine.scanner import Scanner, Union
from handrail.engine.spelling import QUOTE
from handrail.engine.summaries import Explorer, Staged
from handrail.engine.threads import DOUBTED, SURE, Continuation, State, Switch, Thread, Trail, too_much_work
from handrail.engine.trie import Exit, Frontier, Piece, distinct
from handrail.engine.work import spend
from handrail.limits import STEP_WORK

_UNTRACKED_WORK: Final = 64  # below this, looking for repeated work costs more than repeating it
_RECURSION: Final = 130
_TRIAL_WORK: Final = 500
_FEW_TOKENS: Final = 48


@final
@mypyc_attr(acyclic=True)
class Plan:
    """A state's mask, as a union of large pieces that all states share and a few `tokens` of its own.

    `needed_room`, if measured, is how many more text tokens a budget must allow for the mask to hold.
    """

    def __init__(self, base: Union, tokens: vec[i32], needed_room: int) -> None:
        self.base = base
        self.tokens = tokens
        self.needed_room = needed_room


@mypyc_attr(acyclic=True)
class MaskBuilder:
    """Computes the text tokens allowed after one trail."""

    def __init__(self, scanner: Scanner, machine: Machine, trail: Trail) -> None:
        self.scanner = scanner
        self.machine = machine
        self.trail = trail
        self.is_reusable = True  # the same state has the same mask after any other text
        self.needed_room = -1
        self._pieces: list[Piece] = []
        self._tokens = vec[i32]()
        self._doubtful: list[tuple[Piece, int]] | None = None
        self._deferred: list[tuple[Frontier, State, bool]] | None = None
        self._seen: set[tuple[Frontier, Continuation, int]] | None = None
        self._work = 0
        self._explorer: Explorer | None = None

    def take(self, frontier: Frontier, thread: Thread, piece: Piece, doubt: int) -> None:
        if doubt == SURE:
            self._pieces.append(piece)
            return
        if self._doubtful is None:
            self._doubtful = []
        self._doubtful.append((piece, doubt))

    def confirms(self, token: int) -> bool:
        spend(_TRIAL_WORK)
        return self.machine.proceed(self.trail, self.scanner.spellings[token]) is not None

    def affords(self, size: int, then: Continuation) -> bool:
        """Whether tokens can be taken unseen, if this many bytes after any of them lead to `then`."""
        return True

    def finish(self) -> None:
        """Called when all pieces are in."""

    def add_token(self, token: int) -> None:
        self._tokens = append(self._tokens, i32(token))

    def build(self) -> Plan:
        self._scan(self.scanner.root, self.trail.state, False, 0)
        while self._deferred:
            frontier, state, is_doubtful = self._deferred.pop()
            self._scan(frontier, state, is_doubtful, 0)
        large: list[Piece] = []
        for piece in self._pieces if len(self._pieces) <= 16 else distinct(self._pieces):
            if len(piece.dense) or (piece.id and len(piece.sparse) > _FEW_TOKENS):
                large.append(piece)
            else:
                self._tokens = extend(self._tokens, piece.sparse)
        base = self.scanner.union(large)
        if self._doubtful is not None:
            settled = copy_of(base.mask) if len(base.mask) else copy_of(self.scanner.blank)
            set_tokens(settled, self._tokens)
            for piece, doubt in self._doubtful:
                self._try_each(piece.sparse, doubt, settled)
                self._try_each(tokens_in(piece.dense), doubt, settled)
        self.finish()
        return Plan(base, self._tokens, self.needed_room)

    def _scan(self, frontier: Frontier, state: State, in_doubt: bool, depth: int) -> None:
        self._work += len(state.threads)
        if self._work > STEP_WORK:
            raise too_much_work()
        for thread in state.threads:
            if thread.lexeme.first_groups() & frontier.groups == 0:
                continue
            then = thread.then
            outlook = then.outlook()
            piece = self.scanner.scan(frontier, thread.lexeme, outlook)
            if piece.is_empty and not piece.exits:
                continue
            doubt = DOUBTED if in_doubt else SURE
            if then.reads_text:
                self.is_reusable = False
                doubt = doubt or then.doubt(self.trail)
            if not piece.is_empty:
                self.take(frontier, thread, piece, doubt)
            for way_out in piece.exits:
                if way_out.frontier.groups & outlook.first:
                    self._follow(way_out, then, doubt != SURE, depth)

    def _explore(self, way: Exit, then: Staged, depth: int) -> bool:
        """Take a continuation's tokens by its stages, without expanding it. False if that cannot be done."""
        parent = then.parent
        if parent is None or not self.affords(0, then):
            return False
        explorer = self._explorer
        if explorer is None:
            explorer = self._explorer = Explorer(self.scanner, self.needed_room >= 0)
        if explorer.has_given_up:
            return False
        summary = explorer.summary_of(then.stage(explorer.measures), way)
        if explorer.has_given_up or not self.affords(summary.needed, parent):
            return False
        self._pieces.extend(summary.pieces)
        if summary.can_end_at_once:
            self._follow(way, parent, False, depth + 1)
        for way_out in summary.exits:
            self._follow(way_out, parent, False, depth + 1)
        return True

    def _follow(self, way: Exit, then: Continuation, is_doubtful: bool, depth: int) -> None:
        if isinstance(then, Switch):
            way, then = Exit(0, way.frontier), then.branch(way.tag)
        frontier, tag = way.frontier, way.tag
        if not is_doubtful:
            if self._work >= _UNTRACKED_WORK and not self._is_new(frontier, then, tag):
                return
            if isinstance(then, Staged) and self._explore(way, then, depth):
                return
        state = self.machine.expand(then, tag, frontier.groups)
        if depth < _RECURSION:
            self._scan(frontier, state, is_doubtful, depth + 1)
            return
        if self._deferred is None:
            self._deferred = []
        self._deferred.append((frontier, state, is_doubtful))

    def _is_new(self, frontier: Frontier, then: Continuation, tag: int) -> bool:
        if self._seen is None:
            self._seen = set()
        size = len(self._seen)
        self._seen.add((frontier, then, tag))
        return len(self._seen) > size

    def _try_each(self, tokens: vec[i32], doubt: int, settled: vec[i32]) -> None:
        for narrow in tokens:
            token = int(narrow)
            if not has_token(settled, token):
                set_token(settled, token)
                if (doubt != DOUBTED and self.scanner.spellings[token][-1] != QUOTE) or self.confirms(token):
                    self.add_token(token)
