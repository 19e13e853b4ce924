"""Rows whose codes leave out some of their dimensions."""

import numpy as np

import vstore

ROWS, DIM, CODED = 4000, 400, 24


def rows_with_tails(rng, lengths):
    vectors = rng.standard_normal((ROWS, DIM), np.float32)
    vectors[:, CODED:] *= lengths[:, None]
    return vectors


def test_a_row_with_a_rare_long_tail_finds_itself(tmp_path):
    rng = np.random.default_rng(0)
    rare = np.arange(0, ROWS, 100)
    lengths = np.full(ROWS, 0.01, np.float32)
    # Long enough to be left out of the sample that gives the axes.
    lengths[rare] = 3
    vectors = rows_with_tails(rng, lengths)
    with vstore.open(tmp_path, dim=DIM) as store:
        store.add(range(ROWS), vectors)
        store.build("qgraph", ef_search=20)
        assert store._current().indexes["default"].entry.facts["dims"] < DIM
        assert (store.search_many(vectors[rare], 1).ids[:, 0] == rare).mean() >= 0.95
