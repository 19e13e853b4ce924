"""JSON Lines: an object, or a bare vector, on each line."""

import functools
import json
from collections.abc import Iterator, Sequence
from itertools import filterfalse, repeat
from pathlib import Path
from typing import Any, TextIO

import msgspec

from vstore.errors import InvalidInputError
from vstore.formats.batches import Choices, Contents, Source
from vstore.formats.json_values import from_json, tagged
from vstore.formats.lines import (
    BLOCK_BYTES,
    Block,
    RawBlock,
    block_vectors,
    by_line,
    open_text,
    text_batches,
)
from vstore.formats.roles import ID, NESTED, VECTOR, Roles, find_roles, spread_nested
from vstore.formats.vector_text import looks_like_vector, short_vectors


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
    return Source(text_batches(path, _filled_lines, functools.partial(_block, roles), newline=None))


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


def _block(roles: Roles, lines: list[int], texts: list[str]) -> Block:
    rows = by_line(lines, map(_object, texts))
    ids = None if roles.id is None else _taken(roles.id, lines, rows)
    if isinstance(roles.vector, str):
        values = _taken(roles.vector, lines, rows)
    else:
        parts = (_taken(key, lines, rows) for key in roles.vector)
        values = list(map(list, zip(*parts, strict=True)))
    vectors = block_vectors(lines, values)
    if ids is None:
        for line in (line for line, row in zip(lines, rows, strict=True) if ID in row):
            raise InvalidInputError(f"line {line}: expected no id, as in the first row; got one")
    elif float in set(map(type, ids)):
        ids = list(map(_whole, ids))
    return Block(lines, ids, vectors, spread_nested(rows))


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
