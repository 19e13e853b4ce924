"""Makes the two tables of a run of documents: its values for filters, its words for BM25.

A document is one version of a row's metadata, with the row's id.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Final, Literal, NamedTuple

import numpy as np

from vstore.filters.postings import KIND_BITS, Kind, Table, grouped, sort_postings
from vstore.filters.strings import Strings, distinct_words
from vstore.filters.terms import ID_NAME, Batch, batches_of, rank_names, value_table
from vstore.metadata import Packed
from vstore.text.spellings import as_text, spellings_in
from vstore.text.weights import pack_weights
from vstore.text.words import split_texts

TableName = Literal["values", "words"]
_NO_DOCS: Final = np.empty(0, np.int64)


class Documents(NamedTuple):
    metadata: Packed
    # String ids; empty for int ids, whose table is quickly made when a filter asks for it.
    ids: Sequence[str]

    def batches(self) -> list[Batch]:
        batches = list(batches_of(self.metadata.columns))
        if self.ids:
            batches.append(Batch(ID_NAME, Kind.TEXT, np.arange(len(self.ids)), self.ids))
        return batches


def spellings_name(name: bytes) -> bytes:
    return b"~" + name


def word_table(batches: Sequence[Batch], doc_count: int) -> Table:
    """All the strings that a document has in one field count as one text."""
    batches = [batch for batch in batches if batch.kind is Kind.TEXT and batch.name != ID_NAME]
    batches += [
        Batch(spellings_name(batch.name), Kind.TEXT, batch.docs[:1], [as_text(spellings)])
        for batch in batches
        if (spellings := spellings_in(batch.values))
    ]
    names, name_bounds, name_ranks = rank_names(batches)
    *words, counts = split_texts(list(chain.from_iterable(batch.values for batch in batches)))
    strings, string_bounds, word_ranks = distinct_words(Strings(*words))

    fields = np.repeat(name_ranks, [len(batch.docs) for batch in batches])
    docs = np.concatenate([_NO_DOCS, *(batch.docs for batch in batches)])
    texts, text_of = np.unique(fields * doc_count + docs, return_inverse=True)
    text_fields, text_docs = np.divmod(texts, doc_count)
    text_words = np.bincount(text_of, counts, len(texts)).astype(np.int64)
    # Texts are numbered within their field, so that a term and a text fit one int64.
    first_texts = text_fields.searchsorted(np.arange(len(name_bounds)))
    text_numbers = np.arange(len(texts)) - first_texts[text_fields]

    # Each field has the terms of its word counts, and then those of its words.
    span = max(len(string_bounds), int(text_words.max(initial=0)) + 1)
    word_terms = np.repeat((2 * fields + 1) * span, counts) + word_ranks
    terms = np.concatenate([2 * text_fields * span + text_words, word_terms])
    numbers = np.concatenate([text_numbers, np.repeat(text_numbers[text_of], counts)])
    terms, bounds, numbers, repeats = sort_postings(terms, numbers, doc_count)

    halves, keys = np.divmod(terms, span)
    groups = halves >> 1 << KIND_BITS | np.where(halves & 1, Kind.WORD, Kind.WORD_COUNT)
    posted = np.repeat(first_texts[halves >> 1], np.diff(bounds)) + numbers
    weights = pack_weights(repeats, text_words[posted])
    docs = text_docs.astype(np.int32)[posted]
    return Table(
        names, name_bounds, strings, string_bounds, *grouped(groups), keys, bounds, docs, weights
    )


TABLES: Final[dict[TableName, Callable[[Sequence[Batch], int], Table]]] = {
    "values": value_table,
    "words": word_table,
}
