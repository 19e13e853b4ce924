"""Finds which columns of a table hold the id, the vector and the metadata."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final

from vstore.errors import InvalidInputError
from vstore.formats.batches import Choices, Metadata
from vstore.formats.json_values import from_json

ID: Final = "id"
VECTOR: Final = "vector"
# A column of dicts, or of JSON objects, whose keys become the metadata's own.
NESTED: Final = "metadata"

_NESTED_NAMES: Final = (NESTED, NESTED.title(), NESTED.upper())
_ID_NAMES: Final = (ID, "_id", "ids", "uuid")
# What pandas calls an index that has no name, and its further levels or copies.
_INDEX_NAMES: Final = ("__index_level_0__", "Unnamed: 0")
is_index_name: Final = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?").fullmatch
_VECTOR_NAMES: Final = frozenset(
    {VECTOR, "vectors", "vec", "embedding", "embeddings", "emb", "values"}
)
_NUMBERED: Final = re.compile(r"(\D*?)[ _.\[-]?(\d{1,5})\]?")


@dataclass(frozen=True)
class Roles:
    id: str | None
    # One column of vectors, or one column for each component.
    vector: str | tuple[str, ...]
    metadata: tuple[str, ...]


def find_roles(
    names: Sequence[str], vectors: Collection[str], numbers: Collection[str], choices: Choices
) -> Roles:
    """`vectors` and `numbers` name the columns that are seen to hold those."""
    require_distinct(names)
    id = find_id(names, choices.id_column)
    if choices.sure_ids and choices.id_column is None and id in _INDEX_NAMES and id in numbers:
        raise InvalidInputError(
            "expected a column named id; got an unnamed index, which may be only each row's place "
            f"in a data frame. Name a column, or {id!r}, with id_column (--id-column)"
        )
    others = [name for name in names if name != id]
    vector = chosen_vector(others, choices.vector_column) or _find_vector(others, vectors, numbers)
    taken = {vector} if isinstance(vector, str) else set(vector)
    # Beside real ids, a numeric index is only the row's place in a data frame.
    taken.update(filter(is_index_name, numbers))
    return Roles(id, vector, tuple(name for name in others if name not in taken))


def require_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidInputError(f"expected distinct column names; got {name!r} {count} times")


def find_id(names: Sequence[str], chosen: str | None) -> str | None:
    if chosen is not None:
        return _named(names, chosen) or _refuse_unknown(names, chosen)
    return next(filter(None, (_named(names, name) for name in _ID_NAMES + _INDEX_NAMES)), None)


def chosen_vector(
    names: Sequence[str], chosen: str | Sequence[str] | None
) -> str | tuple[str, ...] | None:
    """`chosen` is a column, the prefix of numbered columns, or the components' columns."""
    if chosen is None:
        return None
    if isinstance(chosen, str):
        if found := _named(names, chosen):
            return found
        if group := numbered_groups(names).get(_folded(chosen).rstrip(" _.-")):
            return _in_order(group)
        chosen = chosen.split(",")
    return tuple(_named(names, name) or _refuse_unknown(names, name) for name in chosen)


def is_vector_name(name: str) -> bool:
    return _folded(name) in _VECTOR_NAMES


def has_role(name: str) -> bool:
    """Whether a reader could take a column of this name for more than a metadata key."""
    special = _folded(name) in (ID, NESTED) or bool(is_index_name(name))
    return special or is_vector_name(name) or name.isdigit()


def numbered_groups(names: Iterable[str]) -> dict[str, dict[int, str]]:
    """Columns such as v0, v1, v2, by their prefix and then their number."""
    groups: dict[str, dict[int, str]] = {}
    for name in names:
        if match := _NUMBERED.fullmatch(_folded(name)):
            groups.setdefault(match[1], {})[int(match[2])] = name
    groups.pop("unnamed:", None)
    return {prefix: group for prefix, group in groups.items() if len(group) > 1}


def spread_nested(rows: list[Metadata]) -> list[Metadata]:
    """Lifts the keys of the `NESTED` column to the top, unless one would hide another column."""
    keys = set[str]().union(*rows)
    if keys == {NESTED}:
        nested: list[Any] = [row.get(NESTED) for row in rows]
        if set(map(type, nested)) == {dict}:
            return nested
    return rows if keys.isdisjoint(_NESTED_NAMES) else list(map(_spread, rows))


def rows_of_columns(columns: Mapping[str, Sequence[Any]], count: int) -> list[Metadata]:
    """A cell of None gives no key."""
    rows: list[Metadata] = [{} for _ in range(count)]
    for name, cells in columns.items():
        for row, cell in zip(rows, cells, strict=True):
            if cell is not None:
                row[name] = cell
    return rows if columns.keys().isdisjoint(_NESTED_NAMES) else spread_nested(rows)


def _spread(metadata: Metadata) -> Metadata:
    name = next(filter(metadata.__contains__, _NESTED_NAMES), None)
    if name is None:
        return metadata
    nested: Any = metadata[name]
    if isinstance(nested, str) and nested.startswith("{"):
        with suppress(ValueError, RecursionError):
            nested = from_json(nested)
    rest = {key: value for key, value in metadata.items() if key != name}
    if nested is None or (isinstance(nested, dict) and rest.keys().isdisjoint(nested)):
        return rest | (nested or {})
    return metadata


def _find_vector(
    names: Sequence[str], vectors: Collection[str], numbers: Collection[str]
) -> str | tuple[str, ...]:
    groups = numbered_groups(names)
    numeric = [prefix for prefix in groups if any(n in numbers for n in groups[prefix].values())]
    holders = [name for name in names if name in vectors]
    named = [name for name in names if is_vector_name(name)]
    # From the surest sign to the weakest.
    for columns, prefixes in (
        ([name for name in holders if name in named], []),
        ([], [prefix for prefix in numeric if is_vector_name(prefix)]),
        ([name for name in named if not numeric and _folded(name) != "values"], []),
        (holders, numeric),
        (named, []),
        ([], list(groups)),
    ):
        if len(columns) + len(prefixes) > 1:
            raise InvalidInputError(
                f"the vector may be in {_listed(columns + prefixes, ' or ')}; "
                "choose with vector_column (--vector-column)"
            )
        if columns or prefixes:
            return columns[0] if columns else _in_order(groups[prefixes[0]])
    raise InvalidInputError(
        f"expected a column of vectors, or numbered columns; got {_listed(names)}. "
        "Name the vector's columns with vector_column (--vector-column)"
    )


def _in_order(group: Mapping[int, str]) -> tuple[str, ...]:
    for number in range(min(*group, 1), max(group)):
        if number not in group:
            raise InvalidInputError(
                f"the numbered columns up to {group[max(group)]!r} lack number {number}"
            )
    return tuple(group[number] for number in sorted(group))


def _folded(name: str) -> str:
    return name.strip().casefold()


def _named(names: Sequence[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    matches = [name for name in names if _folded(name) == _folded(wanted)]
    if len(matches) > 1:
        raise InvalidInputError(f"the column {wanted!r} may be {_listed(matches, ' or ')}")
    return matches[0] if matches else None


def _refuse_unknown(names: Sequence[str], wanted: str) -> str:
    raise InvalidInputError(f"expected a column named {wanted!r}; got {_listed(names)}")


def _listed(names: Sequence[str], separator: str = ", ") -> str:
    return separator.join(f"{name!r:.40}" for name in names[:12]) + ", ..." * (len(names) > 12)
