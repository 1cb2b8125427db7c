"""The vocabulary as a flat byte trie."""

from __future__ import annotations

from typing import Final, final

from librt.strings import BytesWriter
from librt.vecs import append, vec
from mypy_extensions import i32, i64, mypyc_attr

from handrail.engine.bitmasks import sorted_distinct, zeros
from handrail.engine.cache import new_id
from handrail.engine.groups import GROUP, INVALID, groups_of
from handrail.engine.spelling import MALFORMED, spelled_by
from handrail.engine.wide import WideChars

SPECIAL_MARK: Final = b"\xff"
"""Encloses a special token's name in the trie. UTF-8 never has this byte, so no text can spell it."""


def spell_special(name: bytes) -> bytes:
    return SPECIAL_MARK + name + SPECIAL_MARK


def find_label(labels: bytes, low: i64, high: i64, byte: i64) -> i64:
    """The first index from `low` whose label is at least `byte`, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        if labels[middle] < byte:
            low = middle + 1
        else:
            high = middle
    return low


@final
class Trie:
    """Nodes in breadth-first order, so a node's children are adjacent and sorted by label.

    `ids` lists the tokens sorted by their bytes. Those that end at a node are `ids[start:own_stop]`,
    and those that end at or below it are `ids[start:stop]`.
    """

    def __init__(self, spellings: list[bytes]) -> None:
        order = sorted([token for token, data in enumerate(spellings) if data], key=spellings.__getitem__)
        ordered = [spellings[token] for token in order]
        labels = BytesWriter()
        labels.append(0)
        start, stop, depths = vec[i32]([0]), vec[i32]([len(order)]), vec[i32]([0])
        own_stop, first_child = vec[i32](), vec[i32]()
        node: i64 = 0
        while node < len(start):
            at, end, depth = i64(start[node]), i64(stop[node]), i64(depths[node])
            while at < end and len(ordered[at]) == depth:
                at += 1
            own_stop = append(own_stop, i32(at))
            first_child = append(first_child, i32(len(start)))
            while at < end:
                byte = ordered[at][depth]
                labels.append(byte)
                start = append(start, i32(at))
                at += 1
                while at < end and ordered[at][depth] == byte:
                    at += 1
                stop = append(stop, i32(at))
                depths = append(depths, i32(depth + 1))
            node += 1
        self.id = new_id()
        self.ids = vec[i32](order)
        self.labels = labels.getvalue()
        self.start = start
        self.own_stop = own_stop
        self.stop = stop
        self.first_child = append(first_child, i32(node))
        self.groups_below = vec[i64]([0] * node)
        self.reach = depths  # the length of the longest token at or below each node
        self.spelled = zeros(node)  # the character under way at each node
        self._summarise()
        self.wide = WideChars(self.spelled, start, own_stop, stop)
        self.longest = int(self.reach[0])
        self.space = self.child(0, 0x20)  # half of most vocabularies lies below it

    def _summarise(self) -> None:
        first_child, spelled, below = self.first_child, self.spelled, self.groups_below
        for parent in range(i64(len(self.start))):
            for child in range(i64(first_child[parent]), i64(first_child[parent + 1])):
                spelled[child] = i32(spelled_by(i64(spelled[parent]), self.labels[child]))
        node: i64 = len(self.start) - 1
        while node >= 0:
            for child in range(i64(first_child[node]), i64(first_child[node + 1])):
                below[node] |= below[child] | GROUP[self.labels[child]]
                if spelled[child] == MALFORMED:
                    below[node] |= INVALID
                if self.reach[child] > self.reach[node]:
                    self.reach[node] = self.reach[child]
            node -= 1

    def child(self, node: i64, byte: i64) -> i64:
        """The child with this label, or 0."""
        high = i64(self.first_child[node + 1])
        found = find_label(self.labels, i64(self.first_child[node]), high, byte)
        return found if found < high and self.labels[found] == byte else 0

    def node_of(self, data: bytes) -> i64:
        """The node that spells these bytes, or 0."""
        node: i64 = 0
        for at in range(len(data)):
            node = self.child(node, data[at])
            if node == 0:
                break
        return node

    def frontier(self, entries: vec[i64]) -> Frontier:
        """Each entry is a node, doubled, plus one if it stands for its children."""
        keys = vec[i64]()
        for entry in entries:
            low = high = entry >> 1
            if entry & 1:
                low, high = i64(self.first_child[low]), i64(self.first_child[low + 1]) - 1
            for node in range(low, high + 1):
                keys = append(keys, i64(self.labels[node]) << 32 | node)
        labels, nodes = BytesWriter(), vec[i32](capacity=len(keys))
        for key in keys if len(entries) == 1 else sorted_distinct(keys):
            labels.append(key >> 32)
            nodes = append(nodes, i32(key & 0x7FFFFFFF))
        frontier = Frontier(labels.getvalue(), nodes)
        frontier.is_nested = len(entries) > 1
        frontier.follows_space = self.space != 0 and self.space * 2 + 1 in entries
        return frontier

    def encode(self, data: bytes, banned: frozenset[int]) -> list[int] | None:
        """The fewest tokens that spell `data` without a banned one, or None if there are none."""
        size: i64 = len(data)
        cost = vec[i64]([size + 1] * size + [0])
        choice, following = vec[i64]([0] * size), vec[i64]([0] * size)
        at = size - 1
        while at >= 0:
            node: i64 = 0
            for end in range(at, size):
                node = self.child(node, data[end])
                if node == 0:
                    break
                if cost[end + 1] < cost[at]:
                    for rank in range(i64(self.start[node]), i64(self.own_stop[node])):
                        if not banned or int(self.ids[rank]) not in banned:
                            cost[at] = cost[end + 1] + 1
                            choice[at] = i64(self.ids[rank])
                            following[at] = end + 1
            at -= 1
        if cost[0] > size:
            return None
        tokens: list[int] = []
        at = 0
        while at < size:
            tokens.append(choice[at])
            at = following[at]
        return tokens


@final
@mypyc_attr(acyclic=True)
class Frontier:
    """Trie nodes at which a lexeme may begin, sorted by the byte that leads to them."""

    def __init__(self, labels: bytes, nodes: vec[i32]) -> None:
        self.labels = labels
        self.nodes = nodes
        self.groups = groups_of(labels)
        self.id = new_id()
        self.is_root = False
        self.is_nested = False  # some nodes may lie below others
        self.follows_space = False  # it has every child of the trie's `space`
        self.knows_quotes = False
        self.before_quotes = nodes  # kept here by quoted lexemes
        self.pieces: dict[int, Piece] = {}
        self.summaries: dict[int, object] | None = None  # as `pieces`, for stages of a grammar

    def has(self, byte: i64, node: i64) -> bool:
        low, high = find_label(self.labels, 0, len(self.labels), byte), i64(len(self.labels))
        while low < high:
            middle = (low + high) >> 1
            if self.labels[middle] == byte and i64(self.nodes[middle]) < node:
                low = middle + 1
            else:
                high = middle
        return low < len(self.nodes) and i64(self.nodes[low]) == node

    def is_within(self, other: Frontier) -> bool:
        if len(self.nodes) > len(other.nodes) or self.groups & ~other.groups:
            return False
        return all(other.has(self.labels[at], i64(self.nodes[at])) for at in range(len(self.nodes)))


@final
@mypyc_attr(acyclic=True)
class Exit:
    """Where tokens run on past a lexeme that ended with this tag."""

    def __init__(self, tag: int, frontier: Frontier) -> None:
        self.tag = tag
        self.frontier = frontier


@final
@mypyc_attr(acyclic=True)
class Piece:
    """What one lexeme makes of one frontier: the tokens that stay inside it, and its exits.

    The tokens are those in `dense`, a whole bitmask or empty, and those listed in `sparse`.
    """

    def __init__(self, dense: vec[i32], sparse: vec[i32], exits: tuple[Exit, ...]) -> None:
        self.dense = dense
        self.sparse = sparse
        self.exits = exits
        self.is_empty = len(dense) == 0 and len(sparse) == 0
        self.stamp = 0
        self.id: i64 = 0  # given once the scanner keeps it


def distinct(pieces: list[Piece]) -> list[Piece]:
    """Each once. Another thread's stamp can at worst let a repeat through."""
    stamp = new_id()
    found: list[Piece] = []
    for piece in pieces:
        if piece.stamp != stamp:
            piece.stamp = stamp
            found.append(piece)
    return found
