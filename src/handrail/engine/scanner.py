"""Walks the vocabulary trie with a lexeme, and remembers what it found."""

from __future__ import annotations

from typing import Final, final

from librt.vecs import append, extend, pop, vec
from mypy_extensions import i32, i64, mypyc_attr

from handrail.engine.bitmasks import (
    NO_TOKENS,
    TokenClasses,
    add_mask,
    clear_token,
    has_token,
    intersection,
    set_tokens,
    zeros,
)
from handrail.engine.cache import new_id, paired
from handrail.engine.charset import ALL_CHARS, ASCII, CharSet
from handrail.engine.groups import ALL_GROUPS, GROUP, groups_within
from handrail.engine.lexeme import ONE_BYTE, Lexeme, Run
from handrail.engine.operators import chars, repeat
from handrail.engine.outlook import NO_OUTLOOK, Outlook
from handrail.engine.text import live_lexeme
from handrail.engine.trie import SPECIAL_MARK, Exit, Frontier, Piece, Trie, find_label, spell_special
from handrail.limits import CACHE_BYTES

_SPARSE_TOKENS: Final = 2048  # past this, a piece is quicker to apply as a whole bitmask
_WIDE_SUBTREE: Final = 8  # tokens below a node, from which it pays to ask for a stretch
_NO_PIECE: Final = Piece(NO_TOKENS, NO_TOKENS, ())


@mypyc_attr(acyclic=True)
class Walk:
    """One depth-first pass below a frontier. Subtrees that a `Run` accounts for are skipped."""

    def __init__(self, trie: Trie, outlook: Outlook) -> None:
        self.trie = trie
        self.outlook = outlook
        self.takes_stretches = True  # tokens may be listed without finding the state that each ends in
        self.tokens = vec[i32]()
        self.exit_nodes = vec[i32]()
        self.exit_tags = vec[i64]()
        self._detours: i64 = ALL_GROUPS
        self._covered_length: i64 = 0
        self._entries = vec[i64]()  # a node, doubled, plus one if its path has no detour
        self._states: list[Lexeme] = []

    def trust(self, run: Run) -> None:
        has_exits = self.outlook.first != 0 and run.exits != 0
        self._detours = run.detours | (run.exits & self.outlook.beyond(~run.exits) if has_exits else 0)
        self._covered_length = self.trie.longest if run.is_exact and not has_exits else run.length

    def keeps(self, state: Lexeme) -> bool:
        """Whether to list the tokens that end in this state."""
        return True

    def walk(self, frontier: Frontier, start: Lexeme) -> None:
        trie = self.trie
        self._branch(
            start, frontier.labels, frontier.nodes, 0, len(frontier.labels), self._covered_length > 0
        )
        while self._states:
            self._entries, entry = pop(self._entries)
            node = entry >> 1
            low, high = i64(trie.first_child[node]), i64(trie.first_child[node + 1])
            self._branch(self._states.pop(), trie.labels, NO_TOKENS, low, high, entry & 1 == 1)

    def _branch(
        self, state: Lexeme, labels: bytes, nodes: vec[i32], low: i64, high: i64, on_run: bool
    ) -> None:
        """Visit the children `low` to `high`, which are looked up in `nodes` unless that is empty."""
        wanted = state.next_bytes() if high - low > 4 else b""
        if 0 < len(wanted) * 4 < high - low:
            for index in range(i64(len(wanted))):
                byte: i64 = wanted[index]
                at = find_label(labels, low, high, byte)
                while at < high and labels[at] == byte:
                    self._visit(state, byte, i64(nodes[at]) if len(nodes) else at, on_run)
                    at += 1
        else:
            for at in range(low, high):
                self._visit(state, labels[at], i64(nodes[at]) if len(nodes) else at, on_run)

    def _take(self, start: i64, stop: i64) -> None:
        if stop - start == 1:
            self.tokens = append(self.tokens, self.trie.ids[start])
        else:
            self.tokens = extend(self.tokens, self.trie.ids[start:stop])

    def _visit(self, parent: Lexeme, byte: i64, node: i64, on_run: bool) -> None:
        trie = self.trie
        if on_run:
            on_run = GROUP[byte] & self._detours == 0
            is_covered = on_run and trie.groups_below[node] & self._detours == 0
            if is_covered and i64(trie.reach[node]) <= self._covered_length:
                return
        below = trie.groups_below[node]
        start, stop = i64(trie.start[node]), i64(trie.stop[node])
        may_take_all = self.takes_stretches and byte & 0xC0 != 0x80
        is_wide = stop - start >= _WIDE_SUBTREE
        if may_take_all and parent.takes_any(GROUP[byte] | below, i64(trie.reach[node]), is_wide):
            self._take(start, stop)
            return
        state = parent.step(byte)
        if state is None:
            return
        takes_all = below == 0 or (state is parent and below & ~state.loop_groups() == 0)
        if not takes_all:
            stop = i64(trie.own_stop[node])
        if start < stop and self.keeps(state):
            self._take(start, stop)
        if takes_all:
            return
        if state.accepting and self.outlook.first != 0 and below & self.outlook.beyond(state.loop_groups()):
            self.exit_nodes = append(self.exit_nodes, i32(node))
            self.exit_tags = append(self.exit_tags, state.tag)
        if not state.is_spent:
            self._entries = append(self._entries, node * 2 + 1 if on_run else node * 2)
            self._states.append(state)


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
        self.root = trie.frontier_below(vec[i32]([0]))
        self.root.is_root = True
        self._classes = TokenClasses(spellings)
        self._frontiers: dict[object, Frontier] = {}
        self._unions: dict[int, Union] = {}
        self._no_union = Union(trie.id, self.blank, vec[i64]())
        self._dense: dict[tuple[int, int], vec[i32]] = {}
        self._spells_ascii: dict[frozenset[int], bool] = {}
        self._size = 0
        self._run_tokens(Run(ALL_CHARS, trie.longest, True, 0, 0))  # nearly every constraint needs these

    def is_special(self, token: i64) -> bool:
        return self.spellings[token].startswith(SPECIAL_MARK)

    def spells_ascii(self, banned: frozenset[int]) -> bool:
        """Whether each printable byte is a token, so that a length in bytes bounds one in tokens."""
        found = self._spells_ascii.get(banned)
        if found is None:
            found = all(self.trie.encode(ONE_BYTE[byte], banned) for byte in range(0x20, 0x7F))
            self._spells_ascii = {banned: found}
        return found

    def _charge(self, size: int) -> None:
        self._size += size
        if self._size > CACHE_BYTES:
            self.evict()

    def evict(self) -> None:
        self.root.pieces = {}
        self._frontiers = {}
        self._dense = {}
        unions, self._unions = self._unions, {}
        self._size = 0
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
        mask = dense.pop().dense[:] if dense else self.blank[:]
        for piece in dense:
            add_mask(mask, piece.dense)
        for piece in pieces:
            set_tokens(mask, piece.sparse)
        if found is not None:  # the digests clash, and the one replaced must not outlive the budget
            found.release()
        self._charge(4 * self.word_count + 200)
        found = self._unions[digest] = Union(self.trie.id, mask, vec[i64]([piece.id for piece in pieces]))
        return found

    def scan(self, frontier: Frontier, lexeme: Lexeme, outlook: Outlook) -> Piece:
        lexeme = lexeme.stand_in(self.trie, frontier, outlook.first != 0)
        if lexeme.id == 0:
            return self.walk(frontier, lexeme, Walk(self.trie, outlook), None)
        key = paired(lexeme.id, outlook.id)
        piece = frontier.pieces.get(key)
        if piece is None:
            run = lexeme.run(self.trie) if frontier is self.root else None
            piece = self.walk(frontier, lexeme, Walk(self.trie, outlook), run)
            self._charge(250 + 8 * len(piece.sparse))
            if not piece.is_empty:
                piece.id = new_id()
            frontier.pieces[key] = piece
        return piece

    def walk(self, frontier: Frontier, lexeme: Lexeme, walk: Walk, run: Run | None) -> Piece:
        dense = NO_TOKENS
        if run is not None:
            dense = self._run_tokens(run)
            walk.trust(run)
        walk.walk(frontier, lexeme)
        sparse = walk.tokens
        if len(sparse) > _SPARSE_TOKENS:
            self._charge(4 * self.word_count)
            dense = dense[:] if len(dense) else self.blank[:]
            set_tokens(dense, sparse)
            sparse = NO_TOKENS
        elif len(sparse) == 0 and len(dense) == 0 and len(walk.exit_nodes) == 0:
            return _NO_PIECE
        exits, filler = self._exits(walk), walk.outlook.filler
        if exits and filler is not None and not frontier.is_root:
            exits = self._less_filler(exits, self.scan(frontier, filler, NO_OUTLOOK))
        return Piece(dense, sparse, exits)

    def _less_filler(self, exits: tuple[Exit, ...], filler: Piece) -> tuple[Exit, ...]:
        """The exits without their subtrees whose tokens are all in `filler`."""
        if filler.is_empty:
            return exits
        covered = self.union([filler]).mask
        found: list[Exit] = []
        for way_out in exits:
            nodes = way_out.frontier.nodes
            kept = [index for index in range(len(nodes)) if not self._is_covered(i64(nodes[index]), covered)]
            if len(kept) == len(nodes):
                found.append(way_out)
            elif kept:
                labels = bytes([way_out.frontier.labels[index] for index in kept])
                self._charge(400 + 5 * len(kept))
                found.append(Exit(way_out.tag, Frontier(labels, vec[i32]([nodes[index] for index in kept]))))
        return tuple(found)

    def _is_covered(self, node: i64, mask: vec[i32]) -> bool:
        trie = self.trie
        ranks = range(trie.start[node], trie.stop[node])
        return len(mask) > 0 and all(has_token(mask, i64(trie.ids[rank])) for rank in ranks)

    def _exits(self, walk: Walk) -> tuple[Exit, ...]:
        nodes, tags = walk.exit_nodes, walk.exit_tags
        if len(nodes) <= 1:
            return (Exit(tags[0], self._frontier(nodes)),) if len(nodes) else ()
        by_tag: dict[int, list[int]] = {}
        for index in range(len(nodes)):
            by_tag.setdefault(tags[index], []).append(nodes[index])
        return tuple(
            [Exit(tag, self._frontier(vec[i32](sorted(set(found))))) for tag, found in by_tag.items()]
        )

    def _frontier(self, parents: vec[i32]) -> Frontier:
        key: object = int(parents[0]) if len(parents) == 1 else bytes(memoryview(parents))
        frontier = self._frontiers.get(key)
        if frontier is None:
            frontier = self.trie.frontier_below(parents)
            self._charge(400 + 4 * len(parents) + 5 * len(frontier.labels))
            self._frontiers[key] = frontier
        return frontier

    def _run_tokens(self, run: Run) -> vec[i32]:
        length = min(run.length, self.trie.longest)
        key = (run.chars.id, length)
        if key in self._dense:
            dense = self._dense[key]
        else:
            dense = self._classes.made_of(groups_within(run.chars), length, self._wide_tokens(run.chars))
            self._charge(4 * self.word_count)
            self._dense[key] = dense
        if run.sieve is not None:
            sieve = self.scan(self.root, run.sieve, NO_OUTLOOK)
            passed = sieve.dense[:] if len(sieve.dense) else self.blank[:]
            set_tokens(passed, sieve.sparse)
            for node in run.cuts:
                for rank in range(i64(self.trie.start[node]), i64(self.trie.stop[node])):
                    clear_token(passed, i64(self.trie.ids[rank]))
            self._charge(4 * self.word_count)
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
        walk = Walk(self.trie, NO_OUTLOOK)
        walk.walk(self.root, live_lexeme(repeat(chars(members))))
        dense = self.blank[:]
        set_tokens(dense, walk.tokens)
        self._charge(4 * self.word_count)
        self._dense[key] = dense
        return dense
