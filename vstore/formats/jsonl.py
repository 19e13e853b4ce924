"""JSON Lines: an object, or a bare vector, on each line."""

import functools
import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse, repeat
from pathlib import Path
from typing import Any, Final, TextIO

import msgspec

from vstore.errors import InvalidInputError
from vstore.formats.batches import Choices, Contents, Source
from vstore.formats.json_values import from_json, tagged, to_json
from vstore.formats.lines import (
    BLOCK_BYTES,
    Block,
    ListReader,
    RawBlock,
    block_vectors,
    by_line,
    list_reader,
    open_text,
    text_batches,
)
from vstore.formats.roles import ID, NESTED, VECTOR, Roles, find_roles, spread_nested
from vstore.formats.vector_text import looks_like_vector, short_vectors
from vstore.vectors import Array

# Takes the place of a vector's numbers, and stands in no file.
_STAND_IN: Final = secrets.randbits(63)


def read_jsonl(path: Path, choices: Choices) -> Source:
    """The first line decides which keys hold the id and the vector."""
    with open_text(path) as file:
        [line], texts = next(_filled_lines(file, 1), ([0], []))
    [first] = by_line([line], map(_object, texts)) or [{VECTOR: None}]
    vectors = {key for key, value in first.items() if looks_like_vector(value)}
    numbers = {key for key, value in first.items() if type(value) in (int, float)}
    try:
        roles = find_roles(list(first), vectors, numbers, choices if line else Choices())
    except InvalidInputError as error:
        raise InvalidInputError(f"line {line}: {error}") from None
    has_lists = isinstance(roles.vector, str) and type(first[roles.vector]) is list
    parse = functools.partial(_block, roles, list_reader(path) if has_lists else None)
    return Source(text_batches(path, _filled_lines, parse, newline=None))


def write_jsonl(path: Path, contents: Contents) -> None:
    encode = msgspec.json.Encoder().encode_lines
    with path.open("wb") as file:
        for page in contents.pages():
            rows = zip(page.ids, short_vectors(page.vectors), page.metadata, strict=True)
            file.write(
                encode(
                    {ID: id, VECTOR: vector, NESTED: tagged(values)} for id, vector, values in rows
                )
            )


def _filled_lines(file: TextIO, size: int = BLOCK_BYTES) -> Iterator[RawBlock[str]]:
    """About `size` characters at a time."""
    first = 1
    while texts := file.readlines(size):
        if lines := [line for line, text in enumerate(texts, first) if not text.isspace()]:
            yield lines, list(filterfalse(str.isspace, texts))
        first += len(texts)


def _object(text: str) -> dict[str, Any]:
    try:
        value = from_json(text)
    except (ValueError, RecursionError) as error:
        cause = str(error)
        if isinstance(error, json.JSONDecodeError):
            cause = f"{error.msg} at column {error.pos + 1}"
        raise InvalidInputError(
            f"expected one JSON object a line; got {text.strip()!r:.60} ({cause})"
        ) from None
    if type(value) is dict:
        return value
    if looks_like_vector(value):
        return {VECTOR: value}
    raise InvalidInputError(f"expected one JSON object a line; got a {type(value).__name__}")


def _block(
    roles: Roles, read_lists: ListReader | None, lines: list[int], texts: list[str]
) -> Block:
    apart = _read_apart(str(roles.vector), texts, read_lists) if read_lists else None
    rows = apart[0] if apart else by_line(lines, map(_object, texts))
    ids = None if roles.id is None else _taken(roles.id, lines, rows)
    vectors = apart[1] if apart else block_vectors(lines, _vector_values(roles, lines, rows))
    if ids is None:
        for line in (line for line, row in zip(lines, rows, strict=True) if ID in row):
            raise InvalidInputError(f"line {line}: expected no id, as in the first row; got one")
    elif float in set(map(type, ids)):
        ids = list(map(_whole, ids))
    return Block(lines, ids, vectors, spread_nested(rows))


def _read_apart(
    key: str, texts: list[str], read_lists: ListReader
) -> tuple[list[dict[str, Any]], Array] | None:
    """The objects without `key`, and its lists. None where a closer look is needed.

    The first list after the key's name is cut out. Where the stand-in then turns up tells whether
    that was the right one.
    """
    name, stand_in, lists, rests = to_json(key), f"[{_STAND_IN}]", [], []
    for text in texts:
        start = text.find("[", text.find(name) + 1)
        stop = text.find("]", start) + 1
        lists.append(text[start:stop])
        rests.append(f"{text[:start]}{stand_in}{text[stop:]}")
    with suppress(InvalidInputError, KeyError):
        rows = list(map(_object, rests))
        is_right = list(map(dict.pop, rows, repeat(key))) == [[_STAND_IN]] * len(rows)
        if is_right and (matrix := read_lists(lists)) is not None:
            return rows, matrix
    return None


def _vector_values(roles: Roles, lines: Sequence[int], rows: list[dict[str, Any]]) -> list[Any]:
    if isinstance(roles.vector, str):
        return _taken(roles.vector, lines, rows)
    parts = (_taken(key, lines, rows) for key in roles.vector)
    return list(map(list, zip(*parts, strict=True)))


def _taken(key: str, lines: Sequence[int], rows: Sequence[dict[str, Any]]) -> list[Any]:
    """Removes the key from each row."""
    values: list[Any] = []
    try:
        values.extend(map(dict.pop, rows, repeat(key)))
    except KeyError:
        raise InvalidInputError(f"line {lines[len(values)]}: expected the key {key!r}") from None
    return values


def _whole(id: object) -> object:
    return int(id) if isinstance(id, float) and id.is_integer() and abs(id) <= 2**53 else id
