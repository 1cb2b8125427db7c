"""One pass of a lexeme over the vocabulary trie."""

from __future__ import annotations

from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i32, i64, mypyc_attr

from handrail.engine.bitmasks import NO_TOKENS
from handrail.engine.charset import NO_CHARS, overlaps
from handrail.engine.groups import ALL_GROUPS, GROUP, LETTERS, WIDE_GROUPS
from handrail.engine.lexeme import END, Lexeme, Run
from handrail.engine.outlook import Outlook
from handrail.engine.trie import Frontier, Trie, find_label
from handrail.engine.wide import can_be_in

_RECURSION: Final = 16

# What is known of the path to a node. The bits above these number its last link, or are 0.
_ON_RUN: Final = 1  # it has no detour
_WATCHED: Final = 2  # the lexeme can end here, and each child is an exit if a token is lost at or below it
_OPENED: Final = 4  # it has an opener after a place where the lexeme can end
_LINK_SHIFT: Final = 3


@mypyc_attr(acyclic=True)
class Walk:
    """Finds the tokens that stay inside a lexeme, as `ranks`, and where the others can leave it, as `exits`.

    Subtrees that a `Run` accounts for are skipped. A word can end after every letter, so there an exit
    waits as a *link*, and is listed only once the lexeme loses a token below it that could go on.
    """

    def __init__(self, trie: Trie, outlook: Outlook) -> None:
        self.trie = trie
        self.outlook = outlook
        self.keeps_all = True  # spares most walks a call for each subtree
        self.ranks = vec[i32]()  # starts and stops
        self.token_count: i64 = 0
        self.exits = vec[i64]()  # a node, doubled, plus one if it stands for its children
        self.exit_tags = vec[i64]()
        self._detours: i64 = ALL_GROUPS
        self._covered_length: i64 = 0
        self._depth: i64 = 0
        self._deferred: list[tuple[Lexeme, int, int]] | None = None  # each with its node and its path
        self._links = vec[i64]()  # a node or -1 once listed, its tag, and the link before it
        self._nested: Frontier | None = None
        self._start = END
        self._stray_from = NO_CHARS
        self._strays = NO_TOKENS

    def trust(self, run: Run) -> None:
        first = self.outlook.first if run.exits else 0
        self._detours = run.detours
        self._covered_length = self.trie.longest if run.is_exact else run.length
        if run.sieve is not None and first & LETTERS == 0:  # few tokens hold the beginning of what follows
            self._detours |= first
        elif first:
            self._detours |= run.exits & self.outlook.beyond(~run.exits)
            self._covered_length = run.length

    def keeps(self, state: Lexeme) -> bool:
        """Unless it `keeps_all`: whether to list the tokens that end in this state."""
        return True

    def settles(self, state: Lexeme, start: i64, stop: i64) -> bool:
        """Take or leave all these tokens, which `takes_any` passes over from `state`, if that can be done."""
        self._take(start, stop)
        return True

    def walk(self, frontier: Frontier, start: Lexeme) -> None:
        trie = self.trie
        path: i64 = _ON_RUN if self._covered_length > 0 else 0
        if frontier.is_nested:
            self._nested, self._start = frontier, start
        if path and not frontier.is_root:  # the run holds only after a leading space
            low, high = i64(trie.first_child[trie.space]), i64(trie.first_child[trie.space + 1])
            for at in range(len(frontier.nodes)):
                node = i64(frontier.nodes[at])
                self._branch(start, trie.labels, NO_TOKENS, node, node + 1, path if low <= node < high else 0)
        else:
            self._branch(start, frontier.labels, frontier.nodes, 0, len(frontier.labels), path)
        while self._deferred:
            state, deep_node, deep_path = self._deferred.pop()
            self._descend(state, deep_node, deep_path)

    def _descend(self, state: Lexeme, node: i64, path: i64) -> None:
        if self._depth == _RECURSION:
            self._deferred = self._deferred or []
            self._deferred.append((state, node, path))
            return
        low, high = i64(self.trie.first_child[node]), i64(self.trie.first_child[node + 1])
        self._depth += 1
        self._branch(state, self.trie.labels, NO_TOKENS, low, high, path)
        self._depth -= 1

    def _branch(self, state: Lexeme, labels: bytes, nodes: vec[i32], low: i64, high: i64, path: i64) -> None:
        """Visit the children `low` to `high`, which are looked up in `nodes` unless that is empty."""
        wanted = state.next_bytes() if high - low > 4 and path <= _ON_RUN else b""
        if 0 < len(wanted) * 4 < high - low:
            for index in range(i64(len(wanted))):
                first = find_label(labels, low, high, wanted[index])
                last = first
                while last < high and labels[last] == wanted[index]:
                    last += 1
                self._visit_each(state, labels, nodes, first, last, path, ALL_GROUPS)
        else:
            self._visit_each(
                state, labels, nodes, low, high, path, state.first_groups() if wanted else ALL_GROUPS
            )

    def _visit_each(
        self, state: Lexeme, labels: bytes, nodes: vec[i32], low: i64, high: i64, path: i64, wanted: i64
    ) -> None:
        groups, groups_below, reach = GROUP, self.trie.groups_below, self.trie.reach
        detours, covered_length = self._detours, self._covered_length
        for at in range(low, high):
            byte: i64 = labels[at]
            node = i64(nodes[at]) if len(nodes) else at
            if groups[byte] & wanted == 0:
                continue
            if path & _ON_RUN == 0 or groups[byte] & detours:
                self._visit(state, byte, node, path & ~_ON_RUN)
            elif groups_below[node] & detours or i64(reach[node]) > covered_length:
                self._visit(state, byte, node, path)

    def _take(self, start: i64, stop: i64) -> None:
        self.token_count += stop - start
        ranks = self.ranks
        if len(ranks) and i64(ranks[-1]) == start:
            ranks[-1] = i32(stop)
        else:
            self.ranks = append(append(ranks, i32(start)), i32(stop))

    def _visit(self, parent: Lexeme, byte: i64, node: i64, path: i64) -> None:
        trie = self.trie
        group, below = GROUP[byte], trie.groups_below[node]
        start, stop = i64(trie.start[node]), i64(trie.stop[node])
        if self._takes_all(parent, byte, group | below, node, start, stop) and self.settles(
            parent, start, stop
        ):
            return
        state = parent.step(byte)
        if state is None:
            if path > _ON_RUN and (path & _OPENED or self._can_go_on(group, node)):
                self._list_links(self._linked(path, parent, group, node))
            return
        if path & _WATCHED and self._is_met_again(state, byte, node):
            self._list_links(self._linked(path, parent, group, node))
            return
        takes_all = below == 0 or (state is parent and below & ~state.loop_groups() == 0)
        if not takes_all:
            stop = i64(trie.own_stop[node])
        if start < stop and (self.keeps_all or self.keeps(state)):
            self._take(start, stop)
        if takes_all:
            return
        outlook = self.outlook
        if path > _ON_RUN:
            path = self._linked(path, parent, group, node)
        if state.accepting and below & outlook.first:
            if not state.is_spent and state.first_groups() & LETTERS:
                path |= _WATCHED
            elif below & outlook.beyond(state.loop_groups()):
                self._list(node * 2 + 1, state.tag)
        if not state.is_spent:
            self._descend(state, node, path)
        elif path & _OPENED or (path > _ON_RUN and below & outlook.usual):
            self._list_links(path)

    def _takes_all(self, parent: Lexeme, byte: i64, groups: i64, node: i64, start: i64, stop: i64) -> bool:
        length, is_inside = i64(self.trie.reach[node]), byte & 0xC0 == 0x80
        if not is_inside and parent.takes_any(groups, length, stop - start):
            return True
        members = parent.takes_among(groups, length, is_inside) if groups & WIDE_GROUPS else None
        if members is None:
            return False
        if members is not self._stray_from:
            self._strays = self.trie.wide.strays(members)
            self._stray_from = members
        return not overlaps(self._strays, start, stop)

    def _is_met_again(self, state: Lexeme, byte: i64, node: i64) -> bool:
        """Whether the lexeme also begins at this node, and is then in the same state."""
        return self._nested is not None and self._start.step(byte) is state and self._nested.has(byte, node)

    def _can_go_on(self, group: i64, node: i64) -> bool:
        """Whether the character at this node can stand after the lexeme, short of any opener."""
        outlook = self.outlook
        if group & outlook.usual == 0:
            return False
        return group & WIDE_GROUPS == 0 or can_be_in(i64(self.trie.spelled[node]), outlook.usual_chars)

    def _linked(self, path: i64, parent: Lexeme, group: i64, node: i64) -> i64:
        """What is known of the path once it takes in this node."""
        if path & _WATCHED:
            path -= _WATCHED
            if group & self.outlook.first:
                self._links = append(append(append(self._links, node), parent.tag), path >> _LINK_SHIFT)
                path = i64(len(self._links)) << _LINK_SHIFT | path & (_ON_RUN | _OPENED)
        return path | _OPENED if path > _ON_RUN and group & self.outlook.openers else path

    def _list_links(self, path: i64) -> None:
        links = self._links
        at = path >> _LINK_SHIFT
        while at and links[at - 3] >= 0:
            self._list(links[at - 3] * 2, links[at - 2])
            links[at - 3] = -1
            at = links[at - 1]

    def _list(self, entry: i64, tag: i64) -> None:
        self.exits = append(self.exits, entry)
        self.exit_tags = append(self.exit_tags, tag)
