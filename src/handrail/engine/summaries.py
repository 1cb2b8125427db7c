"""Scans by whole stages of a parse. As with a lexeme, the result holds whatever follows, so it is kept."""

from __future__ import annotations

from typing import Final, final

from librt.vecs import extend, vec
from mypy_extensions import i32, i64, mypyc_attr

from handrail.engine.bitmasks import NO_TOKENS
from handrail.engine.cache import new_id, paired
from handrail.engine.joints import Joint, is_joint
from handrail.engine.lexeme import Lexeme
from handrail.engine.outlook import Outlook
from handrail.engine.scanner import Scanner
from handrail.engine.threads import Continuation, too_much_work
from handrail.engine.trie import Exit, Piece, distinct
from handrail.engine.work import spend
from handrail.limits import STEP_WORK

_RECURSION: Final = 100
_MERGED_TOKENS: Final = 256  # smaller pieces are copied into one, and larger ones shared
_CONTEXT_WORK: Final = 200_000  # pieces listed in one mask
_STEP_WORK: Final = 30
_SUMMARY_WORK: Final = 400
_NO_EXITS: Final[tuple[Exit, ...]] = ()


@mypyc_attr(acyclic=True)
class Stage:
    """Part of a parse. Its text begins with one of `groups`, or is empty if it `can_end_at_once`."""

    def __init__(self, groups: i64, can_end_at_once: bool) -> None:
        self.id = new_id()
        self.groups = groups
        self.can_end_at_once = can_end_at_once
        self.is_kept = True
        # A context is one of endlessly many. It only lists the pieces of other stages, and leaves it to each
        # summary to say whether it can end at once.
        self.is_context = False

    def explore(self, at: Exit, rest: int, explorer: Explorer) -> list[Exit]:
        """Have the explorer take the tokens that stay inside, and give where the others run on past the end.

        `rest` is how many bytes finish the text after the stage.
        """
        raise NotImplementedError


@mypyc_attr(acyclic=True)
class Staged(Continuation):
    """A continuation whose text, up to its `parent`, can be told as a stage."""

    def stage(self, measures: bool) -> Stage:
        raise NotImplementedError


@final
@mypyc_attr(acyclic=True)
class Summary:
    """What a stage makes of a frontier. `needed` bytes, if measured, finish it after any of its tokens."""

    def __init__(
        self, pieces: tuple[Piece, ...], parts: tuple[Summary, ...], exits: tuple[Exit, ...], needed: int
    ) -> None:
        self.pieces = pieces
        self.parts = parts
        self.exits = exits
        self.needed = needed
        self.can_end_at_once = False
        self.stamp = 0
        self._merged: tuple[Piece, ...] | None = None
        self.joint: Joint | None = None

    def merged(self, scanner: Scanner) -> tuple[Piece, ...]:
        """Its pieces and those of its parts, as a few. Another thread's stamp can only cause a repeat."""
        found = self._merged
        if found is None:
            stamp = new_id()
            large: list[Piece] = []
            tokens = vec[i32]()
            summaries, work = [self], 0
            for summary in summaries:
                work += 5 * (1 + len(summary.pieces) + len(summary.parts))
                for piece in summary.pieces:
                    if piece.stamp != stamp:
                        piece.stamp = stamp
                        if len(piece.dense) or len(piece.sparse) > _MERGED_TOKENS:
                            large.append(piece)
                        else:
                            tokens = extend(tokens, piece.sparse)
                for part in summary.parts:
                    if part.stamp != stamp:
                        part.stamp = stamp
                        summaries.append(part)
            if len(tokens):
                large.append(Piece(NO_TOKENS, tokens, ()))
                large[-1].id = stamp
            spend(work)
            scanner.charge(200 + 8 * len(tokens))
            found = self._merged = tuple(large)
        return found


_NOTHING: Final = Summary((), (), (), 0)


@final
@mypyc_attr(acyclic=True)
class Explorer:
    """Gathers the tokens of stages. If it `measures`, `needed` bytes finish the text after any of them.

    It `has_given_up`, and its last summary is void, once ambiguity makes threads quicker than contexts.
    """

    def __init__(self, scanner: Scanner, measures: bool) -> None:
        self.scanner = scanner
        self.measures = measures
        self.needed = 0
        self._pieces: list[Piece] = []
        self._parts: list[Summary] = []
        self._depth = 0
        self._work = 0
        self._steps = 0  # not yet spent
        self._context_work = 0
        self.has_given_up = False
        self._too_deep: tuple[Stage, Exit] | None = None

    def summary_of(self, stage: Stage, at: Exit) -> Summary:
        summaries = at.frontier.summaries
        found = None if summaries is None else summaries.get(_key(stage, at))
        if isinstance(found, Summary):
            return found
        return self._summarise(stage, at) if self._depth else self._summarise_deepest_first(stage, at)

    def scan(self, lexeme: Lexeme, at: Exit, outlook: Outlook, rest: int) -> tuple[Exit, ...]:
        piece = self.scanner.scan(at.frontier, lexeme, outlook)
        if not piece.is_empty:
            self._pieces.append(piece)
            if self.measures:
                self.needed = max(self.needed, lexeme.longest_ending() + rest)
        return piece.exits

    def through(self, stage: Stage, at: Exit, rest: int) -> tuple[Exit, ...]:
        """Take the tokens that stay inside the stage, and give its exits."""
        self._steps += 1
        if stage.groups & at.frontier.groups == 0 or self._is_unwinding():
            return (at,) if stage.can_end_at_once else _NO_EXITS
        if not stage.is_kept:
            return tuple(stage.explore(at, rest, self))
        summary = self.summary_of(stage, at)
        if summary.pieces or summary.parts:
            self._parts.append(summary)
            self.needed = max(self.needed, summary.needed + rest)
        return (at,) + summary.exits if stage.can_end_at_once or summary.can_end_at_once else summary.exits

    def _is_unwinding(self) -> bool:
        return self._too_deep is not None or self.has_given_up

    def _summarise_deepest_first(self, stage: Stage, at: Exit) -> Summary:
        """A long token nests stages too deeply for the stack, so an attempt that gets there is put off."""
        pending = [(stage, at)]
        while True:
            summary = self._summarise(pending[-1][0], pending[-1][1])
            if self.has_given_up:
                return _NOTHING
            if self._too_deep is not None:
                pending.append(self._too_deep)
                self._too_deep = None
                continue
            pending.pop()
            if not pending:
                return summary

    def _summarise(self, stage: Stage, at: Exit) -> Summary:
        if self._depth >= _RECURSION:
            self._too_deep = (stage, at)
            return _NOTHING
        self._work += 1
        if self._work > STEP_WORK:
            raise too_much_work()
        first_piece, first_part, needed = len(self._pieces), len(self._parts), self.needed
        self.needed = 0
        self._depth += 1
        exits = stage.explore(at, 0, self)
        self._depth -= 1
        spend(_STEP_WORK * (self._steps + len(exits)) + _SUMMARY_WORK)
        self._steps = 0
        if stage.is_context:
            summary = self._listed(first_part, _beyond(at, exits))
            summary.can_end_at_once = at in exits
        else:
            summary = self._gathered(first_piece, first_part, _beyond(at, exits))
        self.needed = needed
        if not self._is_unwinding():
            self.scanner.charge(250 + 8 * (len(summary.pieces) + len(summary.parts) + len(summary.exits)))
            frontier = at.frontier
            if frontier.summaries is None:
                frontier.summaries = {}
            frontier.summaries[_key(stage, at)] = summary
        return summary

    def _listed(self, first_part: int, exits: tuple[Exit, ...]) -> Summary:
        pieces: list[Piece] = []
        if self._is_unwinding():
            del self._parts[first_part:]
        self._context_work += 10 * (len(self._parts) - first_part)
        while len(self._parts) > first_part:
            pieces.extend(self._parts.pop().merged(self.scanner))
        spend(5 * len(pieces))
        self._context_work += len(pieces) + 50
        self.has_given_up = self._context_work > _CONTEXT_WORK
        summary = Summary(tuple(distinct(pieces)), (), exits, self.needed)
        summary._merged = summary.pieces
        return summary

    def _gathered(self, first_piece: int, first_part: int, exits: tuple[Exit, ...]) -> Summary:
        pieces, parts = self._pieces, self._parts
        if len(pieces) == first_piece and not exits:
            if len(parts) == first_part:
                return _NOTHING
            if len(parts) == first_part + 1 and not parts[-1].exits and parts[-1].needed == self.needed:
                return parts.pop()
        summary = Summary(tuple(pieces[first_piece:]), tuple(parts[first_part:]), exits, self.needed)
        if self._work > _RECURSION and is_joint(new_id()):
            summary.joint = Joint(summary.parts)
        del pieces[first_piece:]
        del parts[first_part:]
        return summary


def _key(stage: Stage, at: Exit) -> int:
    return stage.id if at.tag == 0 else -paired(stage.id, at.tag)


def _beyond(at: Exit, exits: list[Exit]) -> tuple[Exit, ...]:
    """Each exit once, less `at` itself: a frontier keeps the summary, and must not be kept by it."""
    if len(exits) <= 1:
        return _NO_EXITS if not exits or exits[0] is at else (exits[0],)
    return tuple({paired(way.frontier.id, way.tag): way for way in exits if way is not at}.values())
