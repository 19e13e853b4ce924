"""The filter language: a `where` dict becomes a tree, and the tree a test on one row."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from vstore.filters.evaluator import RowTest, row_test
from vstore.filters.parser import parse_filter
from vstore.filters.tree import EVERYTHING, Node

__all__ = ["Filter", "compile_filter"]


@dataclass(frozen=True)
class Filter:
    """A checked filter. `matches(id, metadata)` takes decoded metadata."""

    tree: Node
    matches: RowTest = field(compare=False, repr=False)

    @property
    def key(self) -> Hashable:
        """Equal only for filters that match the same rows, whatever their order or spelling."""
        return self.tree

    @property
    def matches_all(self) -> bool:
        return self.tree == EVERYTHING


def compile_filter(where: object) -> Filter:
    """Checks and copies `where`; an `InvalidInputError` names the place of any mistake."""
    tree = parse_filter(where)
    return Filter(tree, row_test(tree))
