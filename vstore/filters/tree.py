"""The parsed form of a filter. Nodes are hashable, free of order, and never changed.

They are msgspec structs, which are made and hashed far sooner than dataclasses.
`$eq`, `$ne`, `$nin` and `$all` have no node of their own: they are spelt with `OneOf`.
"""

from collections.abc import Hashable, Iterable
from datetime import datetime
from typing import Final, Literal

from msgspec import Struct

# The steps of a dotted key. The empty path is the row's id.
type Path = tuple[str, ...]
ID_PATH: Final[Path] = ()

type Ordering = Literal["$gt", "$gte", "$lt", "$lte"]


class OneOf(Struct, frozen=True):
    """A value at the path has one of these equality keys."""

    path: Path
    keys: frozenset[Hashable]


class Compare(Struct, frozen=True):
    """A value at the path is of one of `types`, and stands in this order to the bound."""

    path: Path
    ordering: Ordering
    types: tuple[type, ...]
    bound: bool | int | float | str | bytes | datetime


class Prefix(Struct, frozen=True):
    """A string at the path starts with the text."""

    path: Path
    text: str


class Exists(Struct, frozen=True):
    """The path leads to a value, even None."""

    path: Path


class Not(Struct, frozen=True):
    child: "Node"


class And(Struct, frozen=True):
    children: frozenset["Node"]


class Or(Struct, frozen=True):
    children: frozenset["Node"]


type Node = OneOf | Compare | Prefix | Exists | Not | And | Or

EVERYTHING: Final = And(frozenset())
NOTHING: Final = Or(frozenset())


def combine(junction: type[And] | type[Or], nodes: list[Node]) -> Node:
    """Joins nodes, flattening nested junctions of one sort and unwrapping a lone child."""
    if len(nodes) == 1:
        return nodes[0]
    children: set[Node] = set()
    for node in nodes:
        if type(node) is junction:
            children |= node.children
        else:
            children.add(node)
    return children.pop() if len(children) == 1 else junction(frozenset(children))


def id_types(node: Node) -> Iterable[type]:
    """The types of the values that it compares ids with."""
    if isinstance(node, Not):
        return id_types(node.child)
    if isinstance(node, (And, Or)):
        return [kind for child in node.children for kind in id_types(child)]
    if node.path or isinstance(node, Exists):
        return ()
    if isinstance(node, OneOf):
        return map(type, node.keys)
    return [type(node.bound) if isinstance(node, Compare) else str]
