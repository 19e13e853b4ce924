"""Turns a filter's tree into a match, by looking its operands up in a table.

The table cannot settle three rare conditions: equality with a whole list or dict, a position in a
list, and a comparison with a long string. It narrows those down, and the plain evaluator decides.
"""

from collections.abc import Hashable, Mapping
from typing import Any, Protocol, cast

import numpy as np
from msgspec.structs import replace

from vstore.filters.evaluator import list_position, row_test
from vstore.filters.fields import Field, Span, encoded
from vstore.filters.matches import Complement, Listed, Match, all_of, any_of, in_spans
from vstore.filters.postings import Kind
from vstore.filters.terms import MAX_STRING_BYTES, Mark
from vstore.filters.tree import And, Compare, Exists, Node, Not, OneOf, Or, Path, Prefix

Leaf = OneOf | Compare | Prefix | Exists
# No UTF-8 has this byte, so it follows every continuation of a prefix.
_PAST_TEXT = b"\xff"
_STRINGS = (str, bytes)


class Source(Protocol):
    doc_count: int

    def field(self, path: Path) -> Field: ...

    def document(self, doc: int) -> tuple[Any, Mapping[str, Any]]:
        """Its id and decoded metadata."""


def resolve(node: Node, source: Source) -> Match:
    if type(node) is And or type(node) is Or:
        join = all_of if type(node) is And else any_of
        return join([resolve(child, source) for child in node.children], source.doc_count)
    if type(node) is Not:
        return Complement(resolve(node.child, source))
    certain, doubtful = _look_up(node, source)  # type: ignore[arg-type]
    if not doubtful:
        return certain
    test = row_test(node)
    docs = np.sort(any_of(doubtful, source.doc_count).docs())
    passed = np.array([test(*source.document(doc)) for doc in docs.tolist()], bool)
    return any_of([certain, Listed(docs[passed], source.doc_count)], source.doc_count)


def _look_up(leaf: Leaf, source: Source) -> tuple[Match, list[Match]]:
    """The documents that surely match, and others that may."""
    field = source.field(leaf.path)
    doubtful = _by_position(leaf, source) if len(leaf.path) > 1 else []
    spans: list[Span] = []
    if type(leaf) is OneOf:
        for key in leaf.keys:
            if type(key) is tuple and key[0] is not bool:
                doubtful.append(_like_container(leaf.path, key, source))
            elif _is_long(key):
                doubtful.append(in_spans(field, _equal(field, key)))
            else:
                spans += _equal(field, key)
    elif type(leaf) is Compare:
        is_long = _is_long(leaf.bound)
        inclusive = leaf.ordering in ("$gte", "$lte") and not is_long
        above = leaf.ordering in ("$gt", "$gte")
        for (start, stop), (left, right) in field.places(leaf.bound):
            if above:
                spans.append((left if inclusive else right, stop))
            else:
                spans.append((start, right if inclusive else left))
            if is_long:
                doubtful.append(in_spans(field, [(left, right)]))
    elif type(leaf) is Prefix:
        if _is_long(leaf.text):
            doubtful.append(in_spans(field, _equal(field, leaf.text)))
        else:
            prefix = encoded(leaf.text)
            ranks = field.strings.place(prefix), field.strings.place(prefix + _PAST_TEXT)
            spans.append(field.ranked(Kind.TEXT, ranks))
    else:
        spans.append(field.whole)
    return in_spans(field, spans), doubtful


def _is_long(value: object) -> bool:
    return isinstance(value, _STRINGS) and len(encoded(value)) >= MAX_STRING_BYTES


def _equal(field: Field, key: Hashable) -> list[Span]:
    if key is None:
        return [field.keyed(Kind.MARK, Mark.NONE, Mark.NONE)]
    if type(key) is object:  # NaN
        return []
    return [equal for _, equal in field.places(key[1] if type(key) is tuple else key)]


def _marked(field: Field, mark: Mark) -> Match:
    return in_spans(field, [field.keyed(Kind.MARK, mark, mark)])


def _candidates(leaf: Leaf, source: Source) -> Match:
    certain, doubtful = _look_up(leaf, source)
    return any_of([certain, *doubtful], source.doc_count)


def _like_container(path: Path, key: tuple[Any, ...], source: Source) -> Match:
    """The documents that hold all the items of a list or a dict."""
    field, count = source.field(path), source.doc_count
    kind, items = key
    if not path:
        return any_of([], count)
    if kind is list:
        mark = Mark.LIST if items else Mark.EMPTY_LIST
        leaves = [OneOf(path, frozenset([item])) for item in items]
    else:
        mark = Mark.DICT
        named = ((name, item) for name, item in cast("Any", items) if "." not in name)
        leaves = [OneOf((*path, name), frozenset([item])) for name, item in named]
    alike = all_of([_marked(field, mark), *(_candidates(leaf, source) for leaf in leaves)], count)
    return any_of([alike, _marked(field, Mark.LIST_IN_LIST)], count)


def _by_position(leaf: Leaf, source: Source) -> list[Match]:
    """The documents that may match by taking a step of digits as a position in a list."""
    path, count = leaf.path, source.doc_count
    for at in range(1, len(path)):
        if list_position(path[at]) is None:
            continue
        parent = source.field(path[:at])
        if (lists := _marked(parent, Mark.LIST)).size:
            steps = path[at + 1 :]
            # With further positions the cases would multiply, so every such list is a candidate.
            if any(list_position(step) is not None for step in steps):
                return [in_spans(parent, [parent.whole])]
            anywhere = _candidates(replace(leaf, path=path[:at] + steps), source)
            return [all_of([lists, anywhere], count), _marked(parent, Mark.LIST_IN_LIST)]
    return []
