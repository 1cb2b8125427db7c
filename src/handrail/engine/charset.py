"""Sets of code points, and partitions of them into classes that an automaton treats alike."""

from __future__ import annotations

from bisect import bisect_right
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from handrail.engine.cache import charge, new_id, paired, shared
from handrail.engine.work import spend

CODE_END: Final = 0x110000
_AND: Final = 0b1000
_OR: Final = 0b1110
_WITHOUT: Final = 0b0100


@final
@mypyc_attr(acyclic=True)
class CharSet:
    """`bounds` alternates the first code point of each range with the first one after it."""

    def __init__(self, bounds: tuple[int, ...]) -> None:
        self.bounds = bounds
        self.id = new_id()
        self.is_empty = not bounds
        self.size = sum(bounds[1::2]) - sum(bounds[::2])

    def has(self, code: int) -> bool:
        return bisect_right(self.bounds, code) & 1 == 1

    def meets(self, low: int, high: int) -> bool:
        """Whether any code point from `low` to `high`, inclusive, is in the set."""
        index: int = bisect_right(self.bounds, low)
        return index & 1 == 1 or (index < len(self.bounds) and self.bounds[index] <= high)

    def union(self, other: CharSet) -> CharSet:
        if self is other or other.is_empty:
            return self
        return other if self.is_empty or other is ALL_CHARS else _combine(self, other, _OR)

    def intersect(self, other: CharSet) -> CharSet:
        return self if self is other else _combine(self, other, _AND)

    def without(self, other: CharSet) -> CharSet:
        return _combine(self, other, _WITHOUT)

    def complement(self) -> CharSet:
        return ALL_CHARS.without(self)


_SETS: Final[dict[tuple[int, ...], CharSet]] = shared({})
_COMBINED: Final[dict[int, CharSet]] = shared({})
_SINGLES: Final[dict[int, CharSet]] = shared({})
NO_CHARS: Final = CharSet(())
ALL_CHARS: Final = CharSet((0, 0xD800, 0xE000, CODE_END))  # surrogates are not text


def _intern(bounds: tuple[int, ...]) -> CharSet:
    found = _SETS.get(bounds)
    if found is None:
        if not bounds:
            return NO_CHARS
        if bounds == ALL_CHARS.bounds:
            return ALL_CHARS
        charge(200 + 16 * len(bounds))
        found = _SETS[bounds] = CharSet(bounds)
    return found


def _combine(left: CharSet, right: CharSet, truth_table: i64) -> CharSet:
    key = paired(left.id, right.id) << 4 | int(truth_table)
    found = _COMBINED.get(key)
    if found is None:
        first, second = left.bounds, right.bounds
        bounds: list[int] = []
        i: i64 = 0
        j: i64 = 0
        while i < len(first) or j < len(second):
            if j == len(second) or (i < len(first) and first[i] < second[j]):
                point = first[i]
                i += 1
            else:
                point = second[j]
                i += 1 if i < len(first) and first[i] == point else 0
                j += 1
            if truth_table >> ((i & 1) << 1 | j & 1) & 1 != len(bounds) & 1:
                bounds.append(point)
        spend(12 * (i + j))
        found = _intern(tuple(bounds))
        charge(200)
        _COMBINED[key] = found
    return found


def char_ranges(ranges: list[tuple[int, int]]) -> CharSet:
    """The set of these inclusive ranges, given in any order."""
    bounds: list[int] = []
    for low, high in sorted(ranges):
        if bounds and low <= bounds[-1]:
            bounds[-1] = max(bounds[-1], high + 1)
        else:
            bounds.append(low)
            bounds.append(high + 1)
    found = _intern(tuple(bounds))
    return found.intersect(ALL_CHARS) if found.meets(0xD800, 0xDFFF) else found


def char_range(low: int, high: int) -> CharSet:
    return char_ranges([(low, high)])


def one_char(code: int) -> CharSet:
    found = _SINGLES.get(code)
    if found is None:
        found = _SINGLES[code] = char_range(code, code)
    return found


def chars_of(text: str) -> CharSet:
    return char_ranges([(ord(char), ord(char)) for char in set(text)])


ASCII: Final = char_range(0, 0x7F)


@final
@mypyc_attr(acyclic=True)
class Partition:
    """Intervals beginning at `starts`, each labelled with its class. Class 0 matches nothing.

    Classes are numbered in order of their first code point, so those that hold ASCII fit in a byte.
    """

    def __init__(self, starts: list[int], labels: list[int]) -> None:
        self.id = new_id()
        self.starts = starts
        self.labels = labels
        samples = [-1]
        ascii_labels = bytearray(128)
        for index, start in enumerate(starts):
            label = labels[index]
            if label == len(samples):
                samples.append(start)
            if label and start < 128:
                for code in range(start, min(128, self._stop(index))):
                    ascii_labels[code] = label
        self.samples = vec[i64](samples)
        self.ascii = bytes(ascii_labels)
        self._classes: list[CharSet] | None = None

    def _stop(self, index: int) -> int:
        return self.starts[index + 1] if index + 1 < len(self.starts) else CODE_END

    def label(self, code: int) -> int:
        return self.ascii[code] if code < 128 else self.labels[bisect_right(self.starts, code) - 1]

    def labels_between(self, low: int, high: int) -> list[int]:
        return self.labels[bisect_right(self.starts, low) - 1 : bisect_right(self.starts, high)]

    def classes(self) -> list[CharSet]:
        """The members of each class, by label."""
        if self._classes is None:
            bounds: list[list[int]] = [[] for _ in range(len(self.samples))]
            for index, start in enumerate(self.starts):
                bounds[self.labels[index]] += [start, self._stop(index)]
            self._classes = [_intern(tuple(members)) for members in bounds]
        return self._classes

    def refine(self, other: Partition) -> Partition:
        """The coarsest partition that tells apart whatever either of the two does."""
        if self is other or other is NO_CLASSES:
            return self
        if self is NO_CLASSES:
            return other
        key = paired(self.id, other.id)
        found = _REFINED.get(key)
        if found is None:
            starts: list[int] = []
            labels: list[int] = []
            numbers = {0: 0}
            i = j = point = 0
            while point < CODE_END:
                starts.append(point)
                pair = self.labels[i] * int(len(other.samples)) + other.labels[j]
                labels.append(numbers.setdefault(pair, len(numbers)))
                point = min(self._stop(i), other._stop(j))
                if self._stop(i) == point:
                    i += 1
                if other._stop(j) == point:
                    j += 1
            spend(30 * len(starts))
            found = _partition(starts, labels)
            charge(200)
            _REFINED[key] = found
        return found


_PARTITIONS: Final[dict[tuple[int, ...], Partition]] = shared({})
_REFINED: Final[dict[int, Partition]] = shared({})
_BY_SET: Final[dict[int, Partition]] = shared({})
NO_CLASSES: Final = Partition([0], [0])


def _partition(starts: list[int], labels: list[int]) -> Partition:
    key = tuple(starts + labels)
    found = _PARTITIONS.get(key)
    if found is None:
        charge(700 + 64 * len(starts))
        found = _PARTITIONS[key] = Partition(starts, labels)
    return found


def one_class(chars: CharSet) -> Partition:
    found = _BY_SET.get(chars.id)
    if found is None:
        starts = [bound for bound in chars.bounds if 0 < bound < CODE_END]
        first = 1 if chars.has(0) else 0
        labels = [(first + index) & 1 for index in range(len(starts) + 1)]
        found = _BY_SET[chars.id] = _partition([0] + starts, labels)
    return found


def class_each(codes: list[int]) -> Partition:
    """One class for each of these ascending code points."""
    starts, labels = [0], [0]
    for index, code in enumerate(codes):
        if starts[-1] == code:
            labels[-1] = index + 1
        else:
            starts.append(code)
            labels.append(index + 1)
        if code + 1 < CODE_END:
            starts.append(code + 1)
            labels.append(0)
    return _partition(starts, labels)


def refine_all(partitions: list[Partition]) -> Partition:
    """Refine in pairs, so that many distinct classes do not cost quadratic time."""
    if len(partitions) <= 8:
        result = partitions[0]
        for index in range(1, len(partitions)):
            result = result.refine(partitions[index])
        return result
    while len(partitions) > 1:
        merged = [partitions[i - 1].refine(partitions[i]) for i in range(1, len(partitions), 2)]
        if len(partitions) & 1:
            merged.append(partitions[-1])
        partitions = merged
    return partitions[0]
