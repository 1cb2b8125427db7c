"""Sets of code points, and partitions of them into classes that an automaton treats alike."""

from __future__ import annotations

from typing import Final, final

from librt.strings import BytesWriter, write_i32_le
from librt.vecs import append, vec
from mypy_extensions import i32, i64, mypyc_attr

from handrail.engine.cache import charge, new_id, paired, shared
from handrail.engine.work import spend

CODE_END: Final = 0x110000
_AND: Final = 0b1000
_OR: Final = 0b1110
_WITHOUT: Final = 0b0100


def count_through(ascending: vec[i32], value: i64) -> i64:
    """How many of these are at most `value`."""
    low: i64 = 0
    high: i64 = len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if i64(ascending[middle]) <= value:
            low = middle + 1
        else:
            high = middle
    return low


def overlaps(ranges: vec[i32], start: i64, stop: i64) -> bool:
    """Whether any of these ascending starts and stops meets the range from `start` to `stop`."""
    index = count_through(ranges, start)
    return index & 1 == 1 or (index < len(ranges) and i64(ranges[index]) < stop)


@final
@mypyc_attr(acyclic=True)
class CharSet:
    """`bounds` alternates the first code point of each range with the first one after it."""

    def __init__(self, bounds: vec[i32]) -> None:
        self.bounds = bounds
        self.id = new_id()
        self.is_empty = len(bounds) == 0
        self.size = 0
        self.groups: i64 = -1  # kept here by `groups_touching`
        for index in range(0, len(bounds), 2):
            self.size += int(bounds[index + 1] - bounds[index])

    def first(self) -> int:
        return int(self.bounds[0])

    def has(self, code: i64) -> bool:
        return count_through(self.bounds, code) & 1 == 1

    def meets(self, low: i64, high: i64) -> bool:
        """Whether any code point from `low` to `high`, inclusive, is in the set."""
        return overlaps(self.bounds, low, high + 1)

    def union(self, other: CharSet) -> CharSet:
        if self is other or other.is_empty or self is ALL_CHARS:
            return self
        return other if self.is_empty or other is ALL_CHARS else _combine(self, other, _OR)

    def intersect(self, other: CharSet) -> CharSet:
        return self if self is other else _combine(self, other, _AND)

    def without(self, other: CharSet) -> CharSet:
        return _combine(self, other, _WITHOUT)

    def complement(self) -> CharSet:
        return ALL_CHARS.without(self)


_SETS: Final[dict[bytes, CharSet]] = shared({})
_COMBINED: Final[dict[int, CharSet]] = shared({})
_SINGLES: Final[dict[int, CharSet]] = shared({})

NO_CHARS: Final = CharSet(vec[i32]())
ALL_CHARS: Final = CharSet(vec[i32]([0, 0xD800, 0xE000, CODE_END]))  # surrogates are not text


def _key(values: vec[i32]) -> bytes:
    key = BytesWriter()
    for value in values:
        write_i32_le(key, value)
    return key.getvalue()


_ALL_KEY: Final = _key(ALL_CHARS.bounds)


def _intern(bounds: vec[i32]) -> CharSet:
    if len(bounds) == 0:
        return NO_CHARS
    key = _key(bounds)
    found = _SETS.get(key)
    if found is None:
        if key == _ALL_KEY:
            return ALL_CHARS
        charge(250 + 3 * len(key))
        found = _SETS[key] = CharSet(bounds)
    return found


def _combine(left: CharSet, right: CharSet, truth_table: i64) -> CharSet:
    key = paired(left.id, right.id) << 4 | int(truth_table)
    found = _COMBINED.get(key)
    if found is None:
        first, second = left.bounds, right.bounds
        bounds = vec[i32](capacity=len(first) + len(second))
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
                bounds = append(bounds, point)
        spend(4 * (i + j))
        found = _intern(bounds)
        charge(200)
        _COMBINED[key] = found
    return found


def char_ranges(ranges: list[tuple[int, int]]) -> CharSet:
    """The set of these inclusive ranges, given in any order."""
    bounds = vec[i32]()
    for low, high in sorted(ranges):
        if len(bounds) and low <= int(bounds[-1]):
            bounds[-1] = i32(max(int(bounds[-1]), high + 1))
        else:
            bounds = append(append(bounds, i32(low)), i32(high + 1))
    found = _intern(bounds)
    return _combine(found, ALL_CHARS, _AND) if found.meets(0xD800, 0xDFFF) else found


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
    """Intervals from each of `starts` to the next, each labelled with its class. Class 0 matches nothing.

    Classes are numbered in order of their first code point, so those that hold ASCII fit in a byte.
    """

    def __init__(self, starts: vec[i32], labels: vec[i32]) -> None:
        self.id = new_id()
        self.starts = starts
        self.labels = labels
        samples = vec[i64]([-1])
        ascii_labels = BytesWriter()
        for index in range(len(labels)):
            label = i64(labels[index])
            if label == len(samples):
                samples = append(samples, i64(starts[index]))
            for _ in range(i64(starts[index]), min(i64(starts[index + 1]), i64(128))):
                ascii_labels.append(label)
        self.samples = samples
        self.ascii = ascii_labels.getvalue()
        self._classes: tuple[CharSet, ...] | None = None
        self._members: CharSet | None = None

    def interval(self, code: i64) -> i64:
        return count_through(self.starts, code) - 1

    def label(self, code: i64) -> i64:
        if code < 128:
            return self.ascii[code]
        return i64(self.labels[self.interval(code)])

    def members(self) -> CharSet:
        """Those of every class but 0."""
        if self._members is None:
            bounds = vec[i32]()
            for index in range(len(self.starts)):
                if (index < len(self.labels) and self.labels[index] != 0) != (len(bounds) & 1 == 1):
                    bounds = append(bounds, self.starts[index])
            self._members = _intern(bounds)
        return self._members

    def class_meets(self, label: i64, chars: CharSet) -> bool:
        return chars.has(self.samples[label]) or not self.classes()[label].intersect(chars).is_empty

    def classes(self) -> tuple[CharSet, ...]:
        """The members of each class, by label."""
        if self._classes is None:
            bounds = [vec[i32]() for _ in range(len(self.samples))]
            for index in range(len(self.labels)):
                label = i64(self.labels[index])
                bounds[label] = append(append(bounds[label], self.starts[index]), self.starts[index + 1])
            self._classes = tuple([_intern(members) for members in bounds])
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
            starts, labels = vec[i32]([0]), vec[i32]()
            numbers = {0: 0}
            i: i64 = 0
            j: i64 = 0
            while i < len(self.labels):
                pair = int(self.labels[i]) * int(len(other.samples)) + int(other.labels[j])
                labels = append(labels, i32(numbers.setdefault(pair, len(numbers))))
                mine, theirs = self.starts[i + 1], other.starts[j + 1]
                starts = append(starts, mine if mine < theirs else theirs)
                i += 1 if mine <= theirs else 0
                j += 1 if theirs <= mine else 0
            spend(20 * len(starts))
            found = _partition(starts, labels)
            charge(200)
            _REFINED[key] = found
        return found


_PARTITIONS: Final[dict[bytes, Partition]] = shared({})
_REFINED: Final[dict[int, Partition]] = shared({})
_BY_SET: Final[dict[int, Partition]] = shared({})

NO_CLASSES: Final = Partition(vec[i32]([0, CODE_END]), vec[i32]([0]))


def _partition(starts: vec[i32], labels: vec[i32]) -> Partition:
    key = _key(starts) + _key(labels)
    found = _PARTITIONS.get(key)
    if found is None:
        charge(700 + 4 * len(key))
        found = _PARTITIONS[key] = Partition(starts, labels)
    return found


def one_class(chars: CharSet) -> Partition:
    found = _BY_SET.get(chars.id)
    if found is None:
        starts, labels = vec[i32]([0]), vec[i32]([1 if chars.has(0) else 0])
        for bound in chars.bounds:
            if 0 < bound < CODE_END:
                starts, labels = append(starts, bound), append(labels, 1 - labels[-1])
        found = _BY_SET[chars.id] = _partition(append(starts, CODE_END), labels)
    return found


def class_each(codes: list[int]) -> Partition:
    """One class for each of these ascending code points."""
    starts, labels = vec[i32]([0]), vec[i32]([0])
    for index, code in enumerate(codes):
        if int(starts[-1]) == code:
            labels[-1] = i32(index + 1)
        else:
            starts, labels = append(starts, i32(code)), append(labels, i32(index + 1))
        if code + 1 < CODE_END:
            starts, labels = append(starts, i32(code + 1)), append(labels, 0)
    return _partition(append(starts, CODE_END), labels)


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
