"""Runs many sequences in one unpadded row, on a cache of keys and values that is a tree of prefixes.

The model's attention function is replaced by one that keeps the cache and lets each token see only its
own ancestors. Every other layer sees one long sequence, so no work is spent on padding.
"""

import math
import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, PreTrainedModel

from handrail.generation.backend import Logits, Query, Tokens
from handrail.generation.transformers.prefix_tree import PrefixTree, Slots

IDLE_CACHE_BYTES = 1 << 30  # the most that is kept for prefixes that no running job is using
# Idle prefixes fill the cache only up to this many tokens in all, or a few times the longest sequence.
CACHE_TOKENS = 4096
_CACHE_SEQUENCES = 4
_RECENT_PASSES = 5  # what these used is kept beyond that, since threads or streams may be taking turns
MAX_PASS_TOKENS = 1024  # longer prompts are read in pieces, which bounds activations and masks
# One more attention call costs about as much as this many needless query-key pairs.
_CALL_COST_CPU = 2_000
_CALL_COST_GPU = 500_000
_ATTENTION_NAME = "handrail_tree"
_PROBE = (31, 41, 5, 9)
_PROBE_TOLERANCE = 0.1  # wide enough for bfloat16


class _Run(NamedTuple):
    """Consecutive tokens of one sequence that must be computed; `path` ends with the last of them."""

    tokens: Tokens
    path: Slots

    @property
    def slots(self) -> Slots:
        return self.path[-len(self.tokens) :]

    @property
    def positions(self) -> Slots:
        return np.arange(len(self.path) - len(self.tokens), len(self.path))


class _Block:
    """Runs that share one attention call, over the union of their ancestors."""

    def __init__(self, runs: Sequence[_Run], device: torch.device) -> None:
        slots = np.unique(np.concatenate([run.path for run in runs]))
        self.size = sum(len(run.tokens) for run in runs)
        self.slots = torch.from_numpy(slots).to(device)
        self._distances = np.full((self.size, len(slots)), -1, np.int32)  # negative for a stranger
        row = 0
        for run in runs:
            distances = run.positions[:, None] - np.arange(len(run.path))
            self._distances[row : row + len(run.tokens), np.searchsorted(slots, run.path)] = distances
            row += len(run.tokens)
        self._masks: dict[tuple[int | None, int], Tensor] = {}

    def mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> Tensor:
        if (window, repeats) not in self._masks:
            hidden = (self._distances < 0) | (self._distances >= (window or np.inf))
            mask = torch.from_numpy(np.where(hidden, np.float32(-np.inf), np.float32(0)))
            self._masks[window, repeats] = mask.to(self.slots.device, dtype).repeat(repeats, 1)
        return self._masks[window, repeats]


@dataclass
class _Pass:
    """What the attention function needs during one forward pass."""

    stores: list[Tensor]  # keys, values, keys, values... in calling order; each is [slot, head, feature]
    capacity: int
    slots: Tensor
    blocks: list[_Block]
    stores_written: int = 0

    def remember(self, states: Tensor) -> Tensor:
        """Writes this pass's keys or values into the next store, and returns the store."""
        states = states[0].transpose(0, 1)
        index = self.stores_written
        self.stores_written += 1
        if index == len(self.stores):
            self.stores.append(states[:0])
        if len(self.stores[index]) < self.capacity:
            self.stores[index] = _enlarged(self.stores[index], self.capacity)
        return self.stores[index].index_copy_(0, self.slots, states)


def _enlarged(store: Tensor, capacity: int) -> Tensor:
    shape = (capacity, *store.shape[1:])
    if store.is_cpu:
        # Pages of its own cost nothing until written, and go back to the system when outgrown.
        pages = mmap.mmap(-1, math.prod(shape) * store.itemsize, access=mmap.ACCESS_COPY)
        larger = torch.frombuffer(pages, dtype=store.dtype).view(shape)
    else:
        larger = store.new_empty(shape)
    larger[: len(store)] = store
    return larger


def _attend(
    _module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    tree_pass: _Pass,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_unused: Any,
) -> tuple[Tensor, None]:
    keys, values = tree_pass.remember(key), tree_pass.remember(value)
    heads, key_heads = query.shape[1], key.shape[1]
    outputs = []
    start = 0
    for block in tree_pass.blocks:
        # Heads that share a key head are folded into extra rows, so the keys need no copy for each.
        output = torch.nn.functional.scaled_dot_product_attention(
            query.narrow(2, start, block.size).reshape(1, key_heads, -1, query.shape[-1]),
            keys.index_select(0, block.slots).transpose(0, 1)[None],
            values.index_select(0, block.slots).transpose(0, 1)[None],
            attn_mask=block.mask(sliding_window, heads // key_heads, query.dtype),
            scale=scaling,
        )
        outputs.append(output.reshape(1, heads, block.size, -1).transpose(1, 2))
        start += block.size
    return torch.cat(outputs, dim=1).contiguous(), None


AttentionInterface.register(_ATTENTION_NAME, _attend)


class TreeRunner:
    """Answers queries, computing each distinct prefix once."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._device = model.device
        self.forget()

    def forget(self) -> None:
        self._tree = PrefixTree()
        self._stores: list[Tensor] = []
        self._longest = 0

    def forward(self, queries: Sequence[Query]) -> list[Logits]:
        try:
            runs, wanted = self._plan(queries)
            rows: dict[int, Logits] = {}
            all_wanted = np.concatenate(wanted)
            for piece in _pieces(runs):
                rows.update(self._compute(piece, all_wanted))
        except BaseException:
            self.forget()  # some slots were promised and never written
            raise
        self._longest = max(self._longest, *(len(query.tokens) for query in queries))
        self._tree.end_pass(self._idle_limit())
        return [np.stack([rows[slot] for slot in slots.tolist()]) for slots in wanted]

    def _idle_limit(self) -> int:
        in_use = self._tree.used_within(1)
        room = max(CACHE_TOKENS, _CACHE_SEQUENCES * self._longest) - in_use
        recent = self._tree.used_within(_RECENT_PASSES) - in_use
        slot_bytes = sum(store[0].nbytes for store in self._stores)
        return min(max(room, 2 * recent), IDLE_CACHE_BYTES // slot_bytes)  # an eviction leaves half

    def _plan(self, queries: Sequence[Query]) -> tuple[list[_Run], list[Slots]]:
        """The tokens to compute, new ancestors first, and the slots whose logits each query wants."""
        runs, wanted = [], []
        planned: set[int] = set()
        for tokens, rows in queries:
            path, known = self._tree.place(tokens)
            wanted.append(path[-rows:])
            start = min(known, len(tokens) - rows)
            while start < len(tokens) and path[start] in planned:
                start += 1
            planned.update(path[start:].tolist())
            for first in range(start, len(tokens), MAX_PASS_TOKENS):
                runs.append(_Run(tokens[first : first + MAX_PASS_TOKENS], path[: first + MAX_PASS_TOKENS]))
        return runs, wanted

    def _compute(self, runs: list[_Run], wanted: Slots) -> dict[int, Logits]:
        slots = np.concatenate([run.slots for run in runs])
        is_kept = np.isin(slots, wanted)
        is_kept[-1] = True  # the model must be asked for at least one row
        call_cost = _CALL_COST_CPU if self._device.type == "cpu" else _CALL_COST_GPU
        blocks = [_Block(group, self._device) for group in _groups(runs, call_cost)]
        logits = self._model(
            input_ids=self._tensor(np.concatenate([run.tokens for run in runs]))[None],
            position_ids=self._tensor(np.concatenate([run.positions for run in runs]))[None],
            logits_to_keep=self._tensor(np.flatnonzero(is_kept)),
            use_cache=False,
            tree_pass=_Pass(self._stores, self._tree.capacity, self._tensor(slots), blocks),
        ).logits
        return dict(zip(slots[is_kept].tolist(), logits[0].float().cpu().numpy(), strict=True))

    def _tensor(self, indices: Slots) -> Tensor:
        return torch.from_numpy(indices).to(self._device)


def attach(model: PreTrainedModel) -> TreeRunner | None:
    """A runner for the model, if all that it remembers of earlier tokens goes through causal attention."""
    config = model.config.get_text_config()
    rope = str(getattr(config, "rope_parameters", ""))
    if not (
        model._supports_attention_backend
        and config._attn_implementation == "sdpa"
        and model._supports_flash_attn  # such a model names its sliding window to the attention function
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
        and not any(kind in rope for kind in ("'dynamic'", "'longrope'"))  # these vary with the longest row
    ):
        return None
    # A configuration does not tell everything, so a cached sequence beside a stranger is tried as well.
    with torch.inference_mode():
        expected = model(torch.tensor([_PROBE], device=model.device)).logits[0, -1].float().cpu().numpy()
        model.set_attn_implementation(_ATTENTION_NAME)
        runner = TreeRunner(model)
        with suppress(RuntimeError, TypeError, ValueError):
            runner.forward([Query(_PROBE[:-1])])
            _, (found,) = runner.forward([Query(_PROBE[::-1]), Query(_PROBE)])
            if np.std(found - expected) <= _PROBE_TOLERANCE * np.std(expected):
                return runner
    model.set_attn_implementation("sdpa")
    return None


def _pieces(runs: list[_Run]) -> Iterator[list[_Run]]:
    piece: list[_Run] = []
    size = 0
    for run in runs:
        if size + len(run.tokens) > MAX_PASS_TOKENS:
            yield piece
            piece, size = [], 0
        piece.append(run)
        size += len(run.tokens)
    yield piece


def _groups(runs: list[_Run], call_cost: int) -> Iterator[list[_Run]]:
    """Joins neighbouring runs while the pairs that would be masked out cost less than another call."""
    group: list[_Run] = []
    ancestors: set[int] = set()
    size = 0
    for run in runs:
        path = set(run.path.tolist())
        shared = len(path & ancestors)
        if size * (len(path) - shared) + len(run.tokens) * (len(ancestors) - shared) > call_cost:
            yield group
            group, ancestors, size = [], set(), 0
        group.append(run)
        ancestors |= path
        size += len(run.tokens)
    yield group
