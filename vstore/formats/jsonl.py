"""JSON Lines: an object, or a bare vector, on each line."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import msgspec

from vstore.errors import InvalidInputError
from vstore.formats.batches import Choices, Contents, Source
from vstore.formats.json_values import from_json, tagged
from vstore.formats.lines import Row, open_text, text_batches
from vstore.formats.roles import ID, NESTED, VECTOR, Roles, find_roles, spread_nested
from vstore.formats.vector_text import as_vector, looks_like_vector, short_vectors


def read_jsonl(path: Path, choices: Choices) -> Source:
    """The first line decides which keys hold the id and the vector."""
    with open_text(path) as file:
        line, first = next(_objects(file), (0, {VECTOR: None}))
    vectors = {key for key, value in first.items() if looks_like_vector(value)}
    numbers = {key for key, value in first.items() if type(value) in (int, float)}
    try:
        roles = find_roles(list(first), vectors, numbers, choices if line else Choices())
    except InvalidInputError as error:
        raise InvalidInputError(f"line {line}: {error}") from None
    return Source(text_batches(path, roles.id is not None, functools.partial(_rows, roles)))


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


def _objects(file: TextIO) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(file, 1):
        if text.isspace():
            continue
        try:
            value = from_json(text)
        except (ValueError, RecursionError) as error:
            cause = str(error)
            if isinstance(error, json.JSONDecodeError):
                cause = f"{error.msg} at column {error.pos + 1}"
            raise InvalidInputError(
                f"line {line}: expected one JSON object a line; got {text.strip()!r:.60} ({cause})"
            ) from None
        if type(value) is not dict and looks_like_vector(value):
            value = {VECTOR: value}
        if not isinstance(value, dict):
            raise InvalidInputError(
                f"line {line}: expected one JSON object a line; got a {type(value).__name__}"
            )
        yield line, value


def _rows(roles: Roles, file: TextIO) -> Iterator[Row]:
    for line, values in _objects(file):
        try:
            id = None if roles.id is None else values.pop(roles.id)
            if isinstance(roles.vector, str):
                vector = as_vector(values.pop(roles.vector))
            else:
                vector = as_vector([values.pop(key) for key in roles.vector])
            if roles.id is None and ID in values:
                raise InvalidInputError("expected no id, as in the first row; got one")
        except KeyError as error:
            raise InvalidInputError(f"line {line}: expected the key {error}") from None
        except InvalidInputError as error:
            raise InvalidInputError(f"line {line}: {error}") from None
        if isinstance(id, float) and id.is_integer() and abs(id) <= 2**53:
            id = int(id)
        yield Row(line, id, vector, spread_nested(values))
