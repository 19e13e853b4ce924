"""The filter language: a `where` dict becomes a tree, which is run on postings or on one row."""

from collections.abc import Hashable
from functools import cached_property

import msgpack

from vstore.filters.evaluator import RowTest, row_test
from vstore.filters.parser import parse_filter
from vstore.filters.tree import And, Node, id_types

__all__ = ["Filter", "compile_filter"]

_REMEMBERED_FILTERS = 64


class Filter:
    """A checked filter. A `where` that was used lately gives the same object again."""

    def __init__(self, tree: Node) -> None:
        self.tree = tree
        self.matches_all = type(tree) is And and not tree.children
        self.id_types = frozenset(id_types(tree))

    @property
    def key(self) -> Hashable:
        """Equal only for filters that match the same rows, whatever their order or spelling."""
        return self.tree

    @cached_property
    def matches(self) -> RowTest:
        """The plain evaluator: takes a row's id and decoded metadata."""
        return row_test(self.tree)


_recent: dict[Hashable, Filter] = {}


def compile_filter(where: object) -> Filter:
    """Checks and copies `where`; an `InvalidInputError` names the place of any mistake."""
    try:
        spelling = msgpack.packb(where, strict_types=True, datetime=True, buf_size=256)
    except (TypeError, ValueError, OverflowError):
        spelling = None
    compiled = _recent.get(spelling)
    if compiled is None:
        compiled = Filter(parse_filter(where))
        if len(_recent) >= _REMEMBERED_FILTERS:
            _recent.clear()
        compiled = _recent.setdefault(spelling or compiled.key, compiled)
    return compiled
