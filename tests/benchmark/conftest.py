import numpy as np
import pytest

from vstore.benchmark.workload import Sizes
from vstore.formats.vecs import write_vecs


@pytest.fixture
def sizes():
    return Sizes(rows=1500, queries=30, smoke_rows=1000, smoke_queries=8)


@pytest.fixture
def arrays(sizes):
    """A small corpus of SIFT1M's kind: whole numbers in 128 dimensions."""
    rng = np.random.default_rng(0)
    mixed = rng.random((sizes.rows + sizes.queries, 6)) @ rng.random((6, 128))
    base, queries = np.split(np.round(40 * mixed), [sizes.rows])
    squared = np.square(base - queries[:, None]).sum(axis=2)
    return {
        "sift_base.fvecs": base,
        "sift_query.fvecs": queries,
        "sift_groundtruth.ivecs": squared.argsort(axis=1, kind="stable")[:, :100],
    }


@pytest.fixture
def write_corpus(tmp_path, arrays):
    """Writes `arrays` as they stand when called."""

    def write():
        for name, rows in arrays.items():
            write_vecs(tmp_path / name, rows)
        return tmp_path

    return write
