"""Snowball stems, from PyStemmer. Postings hold whole words, so any query may name any language."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from vstore.errors import InvalidInputError
from vstore.extras import MissingExtraError
from vstore.text.words import words_of


def _stemmer(language: str) -> Any:
    """A new one each time, because threads cannot share one."""
    try:
        import Stemmer
    except ModuleNotFoundError as error:
        raise MissingExtraError("stemming needs PyStemmer: run `pip install PyStemmer`") from error
    try:
        return Stemmer.Stemmer(language, 0)
    except (KeyError, TypeError, ValueError):
        known = ", ".join(Stemmer.algorithms())
        raise InvalidInputError(f"language must be one of {known}; got {language!r}") from None


def stems_of(words: Sequence[bytes], language: str) -> list[str]:
    # A long word may have been cut within a character.
    stems: list[str] = _stemmer(language).stemWords([w.decode(errors="ignore") for w in words])
    return stems


def spelled_stems(spellings: Iterable[str], language: str) -> Iterator[tuple[bytes, str]]:
    """Each word as it is filed, and its stem, which is taken before the accents are dropped."""
    spellings = list(spellings)
    for spelling, stem in zip(spellings, _stemmer(language).stemWords(spellings), strict=True):
        yield b"".join(words_of(spelling)), b"".join(words_of(stem)).decode()
