"""Keeps the accents that words lose, because a stemmer tells many endings by them.

A spelling is filed in hexadecimal, which splitting and folding leave as it is.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import filterfalse
from typing import Final

from vstore.text.words import MAX_WORD_BYTES

_LATIN_WORD: Final = re.compile("[a-z\u00df-\u00f6\u00f8-\u024f]+")


def spellings_in(texts: Iterable[str]) -> set[str]:
    """The Latin words that have accents, in lower case."""
    pieces = set(" ".join(filterfalse(str.isascii, texts)).split())
    accented = unicodedata.normalize("NFC", " ".join(filterfalse(str.isascii, pieces)).lower())
    return set(filterfalse(str.isascii, _LATIN_WORD.findall(accented)))


def as_text(spellings: Iterable[str]) -> str:
    words = (spelling.encode().hex() for spelling in spellings)
    return " ".join(word for word in words if len(word) <= MAX_WORD_BYTES)


def spelling_of(word: bytes) -> str:
    return bytes.fromhex(word.decode()).decode()
