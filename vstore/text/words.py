"""Splits text into words, without regard to case or accents.

A word is a run of letters, digits and marks. In scripts that are written without spaces, each
character and each two neighbours are a word.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from operator import add
from typing import Final

import numpy as np

from vstore.text.repertoire import is_assigned
from vstore.vectors import Array

MAX_WORD_BYTES: Final = 64
_SPACE: Final = ord(" ")
_ASCII: Final = bytes(
    byte if byte > 127 else ord(chr(byte).lower()) if chr(byte).isalnum() else _SPACE
    for byte in range(256)
)
# The two patterns are slow to compile, so that is left to their first use.
# Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul, whose words carry their particles.
_UNSPACED: Final = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003fffd]+"
)
# Unicode keeps these for Han, so they are letters whenever they were assigned.
_HAN_PLANES: Final = range(0x20000, 0x3FFFE)
# Accents, Hebrew and Arabic vowel points, and what is invisible within a word.
_IGNORED: Final = (
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u0652"
    "\u0670\u200c\u200d\u2060\ufe00-\ufe0f]"
)
# Letters whose accent Unicode does not take apart, and one whose accent makes it another letter.
_SPELLINGS: Final = dict(zip("øłđħıæœй", ["o", "l", "d", "h", "i", "ae", "oe", "й"], strict=True))


class _Translation(dict[int, str]):
    """What each character becomes, worked out when it is first met."""

    def __init__(self, form_of: Callable[[int], str]) -> None:
        self._form_of = form_of

    def __missing__(self, code: int) -> str:
        self[code] = self._form_of(code)
        return self[code]


def _known_form(code: int) -> str:
    return chr(code) if is_assigned(code) or code in _HAN_PLANES else " "


def _plain_form(code: int) -> str:
    character = chr(code)
    if not is_assigned(code):
        return _known_form(code)
    # A symbol ends a word, even one that spells out as letters, such as the trade mark sign.
    if unicodedata.category(character)[0] == "S":
        return " "
    lower = unicodedata.normalize("NFKC", character).casefold()
    bare = re.sub(_IGNORED, "", unicodedata.normalize("NFD", lower))
    plain = _SPELLINGS.get(lower) or unicodedata.normalize("NFC", bare)
    return "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in plain)


_KNOWN: Final = _Translation(_known_form)
_FOLDING: Final = _Translation(_plain_form)


def _singles_and_pairs(run: re.Match[str]) -> str:
    text = run[0]
    return " ".join(["", *text, *map(add, text, text[1:]), ""])


def _folded(text: str) -> bytes:
    if text.isascii():
        return text.encode()
    if not unicodedata.is_normalized("NFC", text):
        # A newer Python would sort the marks that only it knows among their neighbours.
        text = unicodedata.normalize("NFC", text.translate(_KNOWN))
    plain = unicodedata.normalize("NFC", text.translate(_FOLDING))
    return re.sub(_UNSPACED, _singles_and_pairs, plain).encode()


def words_of(text: str) -> list[bytes]:
    spaced = _folded(text).translate(_ASCII)
    return [word[:MAX_WORD_BYTES] for word in spaced.split()]


def split_texts(texts: Sequence[str]) -> tuple[Array, Array, Array, Array]:
    """`words_of` each text: bytes, each word's start and length, and each text's word count."""
    pieces: Sequence[str | bytes] = texts
    joined = " ".join(texts)
    if joined.isascii():
        data = joined.encode()
    else:
        # Words repeat, so each is folded once.
        fold = functools.cache(_folded)
        pieces = encoded = [
            text.encode() if text.isascii() else b" ".join(map(fold, text.split()))
            for text in texts
        ]
        data = b" ".join(encoded)
    spaced = np.frombuffer((b" " + data + b" ").translate(_ASCII), np.uint8)
    inside = spaced != _SPACE
    edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
    starts = edges[::2]
    text_ends = (np.fromiter(map(len, pieces), np.int64, len(pieces)) + 1).cumsum()
    counts = np.diff(starts.searchsorted(text_ends), prepend=0)
    return spaced, starts, np.minimum(edges[1::2] - starts, MAX_WORD_BYTES), counts
