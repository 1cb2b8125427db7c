"""A mask is the union of pieces: scan from the root, then scan each exit with the threads that follow."""

from __future__ import annotations

from typing import Final

from librt.vecs import vec
from mypy_extensions import i32

from handrail.engine.bitmasks import add_mask, has_token, set_token, set_tokens, tokens_in
from handrail.engine.scanner import Scanner
from handrail.engine.threads import Continuation, Position, Thread, consume, expand, too_much_work
from handrail.engine.trie import Frontier, Piece
from handrail.limits import STEP_WORK

_UNTRACKED_WORK: Final = 64  # below this, looking for repeated work costs more than repeating it


class MaskBuilder:
    """Computes the text tokens allowed at one position."""

    def __init__(self, scanner: Scanner, position: Position) -> None:
        self.scanner = scanner
        self.position = position
        self.is_reusable = True  # the same threads give the same mask after any other text
        self._pieces: list[Piece] = []
        self._doubtful: list[Piece] | None = None
        self._pending: list[tuple[Frontier, Continuation, int, bool]] = []
        self._seen: set[tuple[Frontier, Continuation, int]] | None = None
        self._work = 0

    def take(self, frontier: Frontier, thread: Thread, piece: Piece, is_doubtful: bool) -> None:
        if not is_doubtful:
            self._pieces.append(piece)
        elif self._doubtful is None:
            self._doubtful = [piece]
        else:
            self._doubtful.append(piece)

    def confirms(self, token: int) -> bool:
        return consume(self.position, self.scanner.spellings[token]) is not None

    def build(self) -> vec[i32]:
        self._scan(self.scanner.root, self.position.threads, False)
        while self._pending:
            frontier, then, tag, is_doubtful = self._pending.pop()
            if self._work < _UNTRACKED_WORK or is_doubtful or self._is_new(frontier, then, tag):
                self._scan(frontier, expand(then, tag).threads, is_doubtful)
        mask = self._union()
        if self._doubtful is not None:
            tried: set[int] = set()
            for piece in self._doubtful:
                self._try_each(piece.sparse, mask, tried)
                self._try_each(tokens_in(piece.dense), mask, tried)
        return mask

    def _is_new(self, frontier: Frontier, then: Continuation, tag: int) -> bool:
        if self._seen is None:
            self._seen = set()
        size = len(self._seen)
        self._seen.add((frontier, then, tag))
        return len(self._seen) > size

    def _scan(self, frontier: Frontier, threads: list[Thread], in_doubt: bool) -> None:
        self._work += len(threads)
        if self._work > STEP_WORK:
            raise too_much_work()
        for thread in threads:
            then = thread.then
            following = then.first_groups()
            piece = self.scanner.scan(frontier, thread.lexeme, following != 0)
            if piece.is_empty and not piece.exits:
                continue
            if then.reads_text:
                self.is_reusable = False
            is_doubtful = in_doubt or (then.reads_text and then.is_doubtful(self.position))
            if not piece.is_empty:
                self.take(frontier, thread, piece, is_doubtful)
            for way_out in piece.exits:
                if way_out.frontier.groups & following:
                    self._pending.append((way_out.frontier, then, way_out.tag, is_doubtful))

    def _union(self) -> vec[i32]:
        base: Piece | None = None
        for piece in self._pieces:
            if len(piece.dense):
                base = piece
                break
        mask = self.scanner.blank[:] if base is None else base.dense[:]
        for piece in self._pieces:
            if piece is not base:
                add_mask(mask, piece.dense)
            set_tokens(mask, piece.sparse)
        return mask

    def _try_each(self, tokens: vec[i32], mask: vec[i32], tried: set[int]) -> None:
        for narrow in tokens:
            token = int(narrow)
            if not has_token(mask, token) and token not in tried:
                tried.add(token)
                if self.confirms(token):
                    set_token(mask, token)
