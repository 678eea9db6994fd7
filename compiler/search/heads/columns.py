"""What the graph and one run show of each of a table's columns."""

from dataclasses import dataclass

import numpy as np

from detc.compiler.reference import Array
from detc.compiler.search.file.origins import ACTIVATED, COMPUTED, SOFTMAX, Origins
from detc.compiler.search.records.reading import Arrays, Table

_SLACK = 1e-3
_MOST_ROWS = 2000
_MOST_LABELS = 10_000


def some_rows(count: int) -> Array:
    """Enough to judge by, from every level and every anchor."""
    if count <= _MOST_ROWS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, _MOST_ROWS, replace=False))


@dataclass(frozen=True)
class Traits:
    """Each has an entry for each column."""

    lowest: Array
    highest: Array
    median: Array
    low: Array
    """What all but a few rows are above."""
    high: Array
    is_whole: Array
    branch: Array
    """0 where no convolution is known to give it."""
    is_activated: Array
    is_softmax: Array
    is_computed: Array

    @classmethod
    def of(cls, table: Table, arrays: Arrays, origins: Origins) -> "Traits":
        numbers, indices = table.of(arrays), table.of(origins.indices)[0]
        sample = numbers[some_rows(len(numbers))]
        median, low, high = np.percentile(sample, [50, 2, 98], axis=0)
        return cls(
            numbers.min(0),
            numbers.max(0),
            median,
            low,
            high,
            (sample == sample.round()).all(0),
            origins.branch(indices),
            indices & ACTIVATED != 0,
            indices & SOFTMAX != 0,
            indices & COMPUTED != 0,
        )

    def __getitem__(self, columns: slice | Array) -> "Traits":
        return Traits(*(trait[columns] for trait in vars(self).values()))

    def __len__(self) -> int:
        return len(self.median)

    @property
    def are_chances(self) -> bool:
        return bool((self.lowest >= -_SLACK).all() and (self.highest <= 1 + _SLACK).all())

    @property
    def are_nearly_chances(self) -> bool:
        """As is a heat map or an overlap that was learnt with no sigmoid."""
        return bool((self.low > -0.4).all() and (self.high < 1.4).all())

    @property
    def are_raw(self) -> bool:
        """Whether the graph shows them to be a convolution's own numbers."""
        return bool(self.branch.all() and not (self.is_activated | self.is_computed).any())

    @property
    def may_be_logits(self) -> bool:
        is_a_chance = self.is_activated & (self.lowest >= 0) & (self.highest <= 1)
        return not is_a_chance.any() and bool(self.median.max() < 20)

    @property
    def may_be_labels(self) -> bool:
        is_small = self.lowest.min() >= -1 and self.highest.max() <= _MOST_LABELS
        return bool(self.is_whole.all() and not self.branch.any() and is_small)

    @property
    def must_be_labels(self) -> bool:
        return bool((self.is_whole & (self.branch == 0) & (self.highest > 1)).any())

    @property
    def are_sparse(self) -> bool:
        """Chances that are nearly 0 in most rows, as scores are."""
        return self.are_chances and bool((self.median < 0.05).all())

    @property
    def leader(self) -> int | None:
        """The first or the last column, if it usually beats the others by far: a background."""
        if (self.is_activated & ~self.is_softmax & ~self.is_computed).any():
            return None  # each has a sigmoid of its own
        for end, others in ((0, self.median[1:]), (-1, self.median[:-1])):
            if len(others) and self.median[end] > others.max() + (0.5 if self.are_chances else 1.5):
                return end
        return None

    @property
    def branches(self) -> int:
        return len(set(self.branch.tolist()) - {0})
