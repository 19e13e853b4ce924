"""Finds the first bad row, where each check goes through all the rows before the next one runs."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from vstore.errors import InvalidInputError

_PLACE: Final = re.compile(r"(?:line|row) (\d+):")


def up_to_fault[T](step: Callable[..., T], places: Sequence[int], *columns: Any) -> Iterator[T]:
    """Yields `step(places, *columns)`. `places` are the rows' numbers, as messages give them.

    If the step refuses a row, it is taken again with the rows before that one, and the error
    waits until the caller has dealt with those.
    """
    try:
        result = step(places, *columns)
    except InvalidInputError as error:
        named = _PLACE.match(str(error))
        if named and 0 < (count := bisect_left(places, int(named[1]))) < len(places):
            heads = (None if column is None else column[:count] for column in columns)
            yield from up_to_fault(step, places[:count], *heads)
        raise
    yield result
