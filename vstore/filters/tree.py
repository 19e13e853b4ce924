"""The parsed form of a filter. Nodes are hashable, free of order, and never changed.

They are not frozen only because that would double the time to parse a filter.
`$eq`, `$ne`, `$nin` and `$all` have no node of their own: they are spelt with `OneOf`.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Final, Literal, TypeAlias

# The steps of a dotted key. The empty path is the row's id.
Path: TypeAlias = tuple[str, ...]
ID_PATH: Final[Path] = ()

Ordering: TypeAlias = Literal["$gt", "$gte", "$lt", "$lte"]


@dataclass(slots=True, unsafe_hash=True)
class OneOf:
    """A value at the path has one of these equality keys."""

    path: Path
    keys: frozenset[Hashable]


@dataclass(slots=True, unsafe_hash=True)
class Compare:
    """A value at the path is of one of `types`, and stands in this order to the bound."""

    path: Path
    ordering: Ordering
    types: tuple[type, ...]
    bound: bool | int | float | str | bytes | datetime


@dataclass(slots=True, unsafe_hash=True)
class Prefix:
    """A string at the path starts with the text."""

    path: Path
    text: str


@dataclass(slots=True, unsafe_hash=True)
class Exists:
    """The path leads to a value, even None."""

    path: Path


@dataclass(slots=True, unsafe_hash=True)
class Not:
    child: "Node"


@dataclass(slots=True, unsafe_hash=True)
class And:
    children: frozenset["Node"]


@dataclass(slots=True, unsafe_hash=True)
class Or:
    children: frozenset["Node"]


Node: TypeAlias = OneOf | Compare | Prefix | Exists | Not | And | Or

EVERYTHING: Final = And(frozenset())
NOTHING: Final = Or(frozenset())


def combine(junction: type[And] | type[Or], nodes: Iterable[Node]) -> Node:
    """Joins nodes, flattening nested junctions of one sort and unwrapping a lone child."""
    nodes = list(nodes)
    if len(nodes) == 1:
        return nodes[0]
    children: set[Node] = set()
    for node in nodes:
        if type(node) is junction:
            children |= node.children
        else:
            children.add(node)
    return children.pop() if len(children) == 1 else junction(frozenset(children))
