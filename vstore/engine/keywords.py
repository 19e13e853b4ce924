"""Keyword search on one snapshot: finds the query's words in each segment, and has them scored."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Final, NamedTuple

import numpy as np

from vstore.engine import bitmaps
from vstore.engine.segments import Segment, Segments, remember, segments_of
from vstore.engine.selection import select
from vstore.engine.snapshot import Snapshot
from vstore.engine.tables import spellings_name
from vstore.engine.unchanged import unchanged_name
from vstore.filters import Filter
from vstore.filters.fields import Field, Fields
from vstore.filters.matches import NO_DOCS
from vstore.filters.postings import Kind
from vstore.filters.terms import name_of
from vstore.filters.tree import Path
from vstore.text.spellings import spelling_of, spellings_in
from vstore.text.stems import spelled_stems, stems_of
from vstore.text.weights import merge_postings
from vstore.text.words import words_of
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.kernels.structs import Pinned

_NO_TEXT: Final = -1
_REMEMBERED_WORDS: Final = 1 << 16
# The addresses of a list's documents and weights, and its length.
_List = tuple[int, int, int]


class _Forms(NamedTuple):
    """What a word of a query stands for in a language."""

    stems: frozenset[str]
    # Those that have one of the stems only with their accents.
    words: frozenset[bytes]


class _Vocabulary:
    """The words, or the stems, of one field in one segment."""

    def __init__(self, fields: Fields, path: Path, language: str | None) -> None:
        self._field, self._language = Field(fields, name_of(path)), language
        self._spellings = Field(fields, spellings_name(name_of(path)))
        unchanged = Field(fields, unchanged_name(path))
        # The revisions whose text is that of their row's first document.
        self.unchanged_docs = unchanged.docs_of(unchanged.whole)
        self._table = table = fields.table
        self._addresses = table.docs.ctypes.data, table.weights.ctypes.data
        self._lists: dict[Hashable, _List] = {}
        # Kernels read these by address, so none is ever forgotten.
        self._merged: dict[Hashable, tuple[Array, Array]] = {}

    @cached_property
    def lengths(self) -> Array:
        """Each document's number of words."""
        start, stop = span = self._field.kinds.get(Kind.WORD_COUNT, (0, 0))
        lengths = np.full(self._field.doc_count, _NO_TEXT, np.int32)
        sizes = np.diff(self._table.term_bounds[start : stop + 1])
        lengths[self._field.docs_of(span)] = np.repeat(self._table.keys[start:stop], sizes)
        return lengths

    @cached_property
    def totals(self) -> Array:
        return _totals(self.lengths)

    @cached_property
    def _terms_by_stem(self) -> dict[str, list[int]]:
        assert self._language
        start, words = self._words_in(self._field)
        terms: dict[str, list[int]] = {}
        for term, stem in enumerate(stems_of(words, self._language), start):
            terms.setdefault(stem, []).append(term)
        return terms

    @cached_property
    def accented_by_stem(self) -> dict[str, list[bytes]]:
        assert self._language
        spellings = map(spelling_of, self._words_in(self._spellings)[1])
        words: dict[str, list[bytes]] = {}
        for word, stem in spelled_stems(spellings, self._language):
            words.setdefault(stem, []).append(word)
        return words

    def _words_in(self, field: Field) -> tuple[int, list[bytes]]:
        """The first word's term, and the words."""
        start, stop = field.kinds.get(Kind.WORD, (0, 0))
        return start, list(map(field.strings.at, self._table.keys[start:stop].tolist()))

    def _terms_of(self, word: bytes) -> range:
        return range(*self._field.ranked(Kind.WORD, self._field.strings.span(word)))

    def postings(self, word: bytes | _Forms) -> _List:
        found = self._lists.get(word)
        if found is None:
            if len(self._lists) >= _REMEMBERED_WORDS:
                self._lists.clear()
            found = self._lists[word] = self._look_up(word)
        return found

    def _look_up(self, word: bytes | _Forms) -> _List:
        table, bounds = self._table, self._field.term_bounds
        if isinstance(word, bytes):
            terms = [*self._terms_of(word)]
        else:
            stemmed = (self._terms_by_stem.get(stem, ()) for stem in word.stems)
            terms = [*set().union(*stemmed, *map(self._terms_of, word.words))]
        if len(terms) <= 1:
            start, stop = (bounds[terms[0]], bounds[terms[0] + 1]) if terms else (0, 0)
            docs_at, weights_at = self._addresses
            return docs_at + 4 * start, weights_at + 4 * start, stop - start
        runs = [slice(bounds[term], bounds[term + 1]) for term in terms]
        merged = merge_postings([table.docs[r] for r in runs], [table.weights[r] for r in runs])
        docs, weights = self._merged.setdefault(word, merged)
        return docs.ctypes.data, weights.ctypes.data, len(docs)


def _totals(lengths: Array) -> Array:
    """How many texts there are, and how many words they have."""
    present = lengths[lengths != _NO_TEXT]
    return np.array([len(present), present.sum(dtype=np.int64)])


class _Collection:
    """The live texts of one field."""

    def __init__(self, segments: Segments, path: Path, language: str | None) -> None:
        self.vocabularies: list[tuple[_Vocabulary, tuple[int, ...]]] = []
        # The rows whose first document no longer speaks for this field.
        self.outdated = _outdated(segments, path, language)
        # With and without a filter, the rows as the kernel takes them.
        self.pinned: dict[bool, Pinned] = {}
        totals = np.zeros(2, np.int64)
        for number, segment in enumerate([*segments.ranged, *segments.listed]):
            vocabulary = _vocabulary(segment, path, language)
            if segment.rows is None:
                skipped = segments.skipped_docs[number]
                lost = skipped[bitmaps.has_rows(self.outdated, skipped + segment.first_row)]
                totals += vocabulary.totals - _totals(vocabulary.lengths[lost])
            else:
                totals += _totals(vocabulary.lengths[segment.rows >= 0])
            rows = 0 if segment.rows is None else segment.rows.ctypes.data
            self.vocabularies.append(
                (vocabulary, (number, segment.doc_count, segment.first_row, rows))
            )
        self.texts, words = totals.tolist()
        self.mean_length = max(words, 1) / max(self.texts, 1)

    def forms_of(self, text: str, language: str) -> Iterator[_Forms]:
        """A spelling in any segment speaks for all of them, so merging them changes nothing."""
        words, spelled = words_of(text), defaultdict(list)
        for word, stem in spelled_stems(spellings_in([text]), language):
            spelled[word].append(stem)
        accented = [vocabulary.accented_by_stem for vocabulary, _ in self.vocabularies]
        for word, stem in zip(words, stems_of(words, language), strict=True):
            stems = frozenset([stem, *spelled[word]])
            joined = (by_stem.get(stem, ()) for by_stem in accented for stem in stems)
            yield _Forms(stems, frozenset().union(*joined))


def _outdated(segments: Segments, path: Path, language: str | None) -> Array:
    runs = [NO_DOCS]
    for segment in segments.listed:
        assert segment.rows is not None
        runs.append(segment.rows[_vocabulary(segment, path, language).unchanged_docs])
    rows = np.concatenate(runs)
    unchanged = bitmaps.with_rows(np.zeros_like(segments.skipped), rows[rows >= 0])
    outdated: Array = segments.skipped & ~unchanged
    return outdated


def _vocabulary(segment: Segment, path: Path, language: str | None) -> _Vocabulary:
    vocabulary: _Vocabulary | None = segment.memory.text.get((path, language))
    if vocabulary is None:
        vocabulary = _Vocabulary(segment.fields("words"), path, language)
        remember(segment.memory.text, (path, language), vocabulary)
    return vocabulary


class Keywords:
    """One query, ready to run under any filter."""

    def __init__(self, snapshot: Snapshot, text: str, path: Path, language: str | None) -> None:
        self._snapshot = snapshot
        self._segments = segments = segments_of(snapshot)
        collection = segments.memory.get((path, language))
        if collection is None:
            collection = _Collection(segments, path, language)
            remember(segments.memory, (path, language), collection)
        self._collection: _Collection = collection
        repeats: Counter[bytes | _Forms] = Counter(
            words_of(text) if language is None else collection.forms_of(text, language)
        )
        self._repeats = np.array(list(repeats.values()), np.int64)
        lists, self._postings = [], 0
        for vocabulary, place in collection.vocabularies:
            for number, word in enumerate(repeats):
                if (postings := vocabulary.postings(word))[2]:
                    lists += [*postings, number, *place]
                    self._postings += postings[2]
        self._lists = np.array(lists, np.int64)
        self.plan = f"BM25 over {collection.texts:,} texts"

    def best(self, where: Filter | None, k: int) -> tuple[Array, Array]:
        """The hits as `kernels.found` describes, without distances; and their scores."""
        from vstore.kernels.rows import with_program  # Loads LLVM, which only searches need.
        from vstore.text import bm25

        k = min(k, self._postings)
        found, scores = np.empty((2, k), np.int64), np.empty(k, np.float32)
        if not k:
            return found, scores
        rows, collection = self._rows(where is not None), self._collection
        if where is not None:
            selection = select(self._snapshot, where)
            rows = with_program(rows, selection.program())
        lists = self._lists, len(self._lists) // bm25.LIST_WORDS
        words = self._repeats, len(self._repeats)
        sizes = collection.texts, collection.mean_length
        skipped = self._segments.skipped, len(self._segments.skipped)
        hits = bm25.search.unchecked(rows, *skipped, *lists, *words, *sizes, k, found, scores)
        return found[:, :hits], scores[:hits]

    def _rows(self, filtered: bool) -> "Pinned":
        collection = self._collection
        pinned = collection.pinned.get(filtered)
        if pinned is None:
            from vstore.kernels import rows, structs

            snapshot = self._snapshot
            plain = rows.rows_for(
                snapshot.vectors(checked=False), snapshot.keys(), collection.outdated
            )
            pinned = collection.pinned[filtered] = structs.pin(plain._replace(has_program=filtered))
        return pinned
