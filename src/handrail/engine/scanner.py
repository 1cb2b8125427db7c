"""Scans the vocabulary with a lexeme, and remembers what it found."""

from __future__ import annotations

from typing import Final, final

from librt.vecs import append, extend, vec
from mypy_extensions import i32, i64, mypyc_attr

from handrail.engine.bitmasks import (
    NO_TOKENS,
    TokenClasses,
    add_mask,
    clear_token,
    copy_of,
    difference,
    intersection,
    set_ranks,
    set_tokens,
    sorted_distinct,
    tokens_in,
    zeros,
)
from handrail.engine.cache import new_id, paired
from handrail.engine.charset import ASCII, CharSet
from handrail.engine.groups import GROUP, LETTERS, groups_within
from handrail.engine.lexeme import ONE_BYTE, Lexeme, Run
from handrail.engine.outlook import NO_OUTLOOK, Outlook
from handrail.engine.trie import SPECIAL_MARK, Exit, Frontier, Piece, Trie, spell_special
from handrail.engine.walk import Walk
from handrail.limits import CACHE_BYTES

_SPARSE_TOKENS: Final = 2048  # past this, a piece is quicker to apply as a whole bitmask
_UNION_BYTES: Final = CACHE_BYTES // 4  # a budget of their own, as they are large and quick to make again
NO_PIECE: Final = Piece(NO_TOKENS, NO_TOKENS, ())


@final
@mypyc_attr(acyclic=True)
class Union:
    """Large pieces as one bitmask, which is given up when its scanner evicts."""

    def __init__(self, owner: int, mask: vec[i32], piece_ids: vec[i64]) -> None:
        self.owner = owner
        self.mask = mask
        self.piece_ids = piece_ids

    def is_of(self, pieces: list[Piece]) -> bool:
        if len(pieces) != len(self.piece_ids):
            return False
        for index in range(len(pieces)):
            if pieces[index].id == 0 or pieces[index].id != self.piece_ids[index]:
                return False
        return True

    def release(self) -> None:
        self.mask = NO_TOKENS


@final
class Scanner:
    """The scans of one vocabulary. Past a byte budget they are all dropped, and made again on demand."""

    def __init__(self, tokens: list[bytes], special_ids: frozenset[int]) -> None:
        spellings = [b"" if SPECIAL_MARK[0] in data else data for data in tokens]
        for token in special_ids:
            spellings[token] = spell_special(spellings[token]) if spellings[token] else b""
        self.spellings = spellings
        self.trie = trie = Trie(spellings)
        self.word_count = (len(spellings) + 31) >> 5
        self.blank = zeros(self.word_count)
        self.root = trie.frontier(vec[i64]([1]))
        self.root.is_root = True
        self._classes = TokenClasses(spellings)
        self._frontiers: dict[object, Frontier] = {}
        self._unions: dict[int, Union] = {}
        self._no_union = Union(trie.id, self.blank, vec[i64]())
        self._dense: dict[tuple[int, int], vec[i32]] = {}
        self._spells_ascii: dict[frozenset[int], bool] = {}
        self.narrowed: dict[tuple[int, int, int, frozenset[int]], Piece | None] = {}  # kept for budgets
        self._size = 0

    def is_special(self, token: i64) -> bool:
        return self.spellings[token].startswith(SPECIAL_MARK)

    def spells_ascii(self, banned: frozenset[int]) -> bool:
        """Whether each printable byte is a token, so that a length in bytes bounds one in tokens."""
        found = self._spells_ascii.get(banned)
        if found is None:
            found = all(self.trie.encode(ONE_BYTE[byte], banned) for byte in range(0x20, 0x7F))
            self._spells_ascii = {banned: found}
        return found

    def charge(self, size: int) -> None:
        self._size += size
        if self._size > CACHE_BYTES - _UNION_BYTES:
            self.evict()

    def evict(self) -> None:
        self.root.pieces = {}
        self._frontiers = {}
        self._dense = {}
        self.narrowed = {}
        self._size = 0
        self._drop_unions()

    def _drop_unions(self) -> None:
        unions, self._unions = self._unions, {}
        for union in list(unions.values()):
            union.release()

    def union(self, pieces: list[Piece]) -> Union:
        if not pieces:
            return self._no_union
        digest: i64 = 0
        for piece in pieces:
            digest = (digest * 1_000_003 + piece.id) & 0x3FF_FFFF_FFFF
        found = self._unions.get(digest)
        if found is not None and found.is_of(pieces):
            return found
        dense = [piece for piece in pieces if len(piece.dense)]
        mask = copy_of(dense.pop().dense) if dense else copy_of(self.blank)
        for piece in dense:
            add_mask(mask, piece.dense)
        for piece in pieces:
            set_tokens(mask, piece.sparse)
        if found is not None:  # the digests clash, and the one replaced must not outlive the budget
            found.release()
        if len(self._unions) * (4 * self.word_count + 400) > _UNION_BYTES:
            self._drop_unions()
        found = self._unions[digest] = Union(self.trie.id, mask, vec[i64]([piece.id for piece in pieces]))
        return found

    def scan(self, frontier: Frontier, lexeme: Lexeme, outlook: Outlook) -> Piece:
        lexeme = lexeme.stand_in(self.trie, frontier, outlook.first != 0)
        if lexeme.id == 0:
            return self._scan_anew(frontier, lexeme, outlook)
        key = paired(lexeme.id, outlook.id)
        piece = frontier.pieces.get(key)
        if piece is None:
            piece = self._scan_anew(frontier, lexeme, outlook)
            self.charge(250 + 8 * len(piece.sparse))
            if not piece.is_empty:
                piece.id = new_id()
            frontier.pieces[key] = piece
        return piece

    def _scan_anew(self, frontier: Frontier, lexeme: Lexeme, outlook: Outlook) -> Piece:
        parts = lexeme.parts()
        if parts is None:
            run = self._run(frontier, lexeme) if lexeme.id else None
            return self.walk(frontier, lexeme, Walk(self.trie, outlook), run)
        tokens = vec[i32]()
        exits: list[Exit] = []
        for part in parts:
            piece = self.scan(frontier, part, outlook)
            tokens = extend(extend(tokens, piece.sparse), tokens_in(piece.dense))
            exits += piece.exits
        return Piece(NO_TOKENS, tokens, tuple(exits))

    def _run(self, frontier: Frontier, lexeme: Lexeme) -> Run | None:
        """A run pays only where most tokens are at stake."""
        if not (frontier.is_root or frontier.follows_space) or lexeme.first_groups() & LETTERS == 0:
            return None
        run = lexeme.run(self.trie)
        return run if frontier.is_root or (run and run.sieve is None and not run.chars.has(0x20)) else None

    def walk(self, frontier: Frontier, lexeme: Lexeme, walk: Walk, run: Run | None) -> Piece:
        dense = NO_TOKENS
        if run is not None:
            dense = self._run_tokens(run, not frontier.is_root)
            walk.trust(run)
        walk.walk(frontier, lexeme)
        ranks, ids, sparse = walk.ranks, self.trie.ids, NO_TOKENS
        if walk.token_count > _SPARSE_TOKENS:
            self.charge(4 * self.word_count)
            dense = copy_of(dense) if len(dense) else copy_of(self.blank)
            set_ranks(dense, ids, ranks)
        elif walk.token_count:
            sparse = vec[i32](capacity=walk.token_count)
            for at in range(0, len(ranks), 2):
                for rank in range(i64(ranks[at]), i64(ranks[at + 1])):
                    sparse = append(sparse, ids[rank])
        elif len(dense) == 0 and len(walk.exits) == 0:
            return NO_PIECE
        return Piece(dense, sparse, self._exits(walk))

    def _exits(self, walk: Walk) -> tuple[Exit, ...]:
        entries, tags = walk.exits, walk.exit_tags
        if len(entries) <= 1:
            return (Exit(tags[0], self._frontier(entries)),) if len(entries) else ()
        if all(tag == tags[0] for tag in tags):
            return (Exit(tags[0], self._frontier(sorted_distinct(entries))),)
        by_tag: dict[int, list[int]] = {}
        for index in range(len(entries)):
            by_tag.setdefault(tags[index], []).append(entries[index])
        return tuple(
            [Exit(tag, self._frontier(vec[i64](sorted(set(found))))) for tag, found in by_tag.items()]
        )

    def _frontier(self, entries: vec[i64]) -> Frontier:
        key: object = int(entries[0]) if len(entries) == 1 else bytes(memoryview(entries))
        frontier = self._frontiers.get(key)
        if frontier is None:
            frontier = self.trie.frontier(entries)
            self.charge(400 + 8 * len(entries) + 5 * len(frontier.labels))
            self._frontiers[key] = frontier
        return frontier

    def _run_tokens(self, run: Run, follows_space: bool) -> vec[i32]:
        length = min(run.length + follows_space, self.trie.longest)
        key = (run.chars.id, length * 2 + follows_space)
        if key in self._dense:
            dense = self._dense[key]
        else:
            groups, among = groups_within(run.chars), self._wide_tokens(run.chars)
            if follows_space:
                groups, among = groups | int(GROUP[0x20]), intersection(among, self._classes.spaced)
            dense = self._classes.made_of(groups, length, among)
            self.charge(4 * self.word_count)
            self._dense[key] = dense
        if run.sieve is not None:
            sieve = self.scan(self.root, run.sieve, NO_OUTLOOK)
            passed = copy_of(sieve.dense) if len(sieve.dense) else copy_of(self.blank)
            set_tokens(passed, sieve.sparse)
            for node in run.cuts:
                for rank in range(i64(self.trie.start[node]), i64(self.trie.stop[node])):
                    clear_token(passed, i64(self.trie.ids[rank]))
            self.charge(4 * self.word_count)
            return intersection(dense, passed)
        return dense

    def _wide_tokens(self, members: CharSet) -> vec[i32]:
        """The tokens whose characters beyond ASCII, a last unfinished one too, are all members."""
        members = members.union(ASCII)
        if members.size == ASCII.size:
            return self._classes.ascii_only
        key = (members.id, -1)
        if key in self._dense:
            return self._dense[key]
        strays = copy_of(self.blank)
        set_ranks(strays, self.trie.ids, self.trie.wide.strays(members))
        dense = difference(self._classes.spelled, strays)
        self.charge(4 * self.word_count)
        self._dense[key] = dense
        return dense
