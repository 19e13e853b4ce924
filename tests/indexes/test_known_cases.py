"""Cases that have gone wrong in other stores, over every index kind."""

import shutil

import numpy as np
import pytest

import vstore
from vstore.indexes.registry import KINDS

ROWS, DIM = 4200, 24
VECTORS = np.random.default_rng(0).standard_normal((ROWS, DIM), np.float32)
QUERY = VECTORS[0] + np.float32(0.1)
BY_DISTANCE = np.argsort(np.linalg.norm(VECTORS - QUERY, axis=1))


@pytest.fixture(scope="module", params=KINDS)
def built(request, tmp_path_factory):
    path = tmp_path_factory.mktemp(request.param)
    with vstore.open(path, dim=DIM) as store:
        store.add(range(ROWS), VECTORS, [{"rank": rank} for rank in np.argsort(BY_DISTANCE)])
        store.build(request.param, upkeep="manual")
    return path


@pytest.fixture
def store(built, tmp_path):
    with vstore.open(shutil.copytree(built, tmp_path / "store")) as store:
        yield store


def test_deleting_the_thousand_nearest_rows_leaves_k_hits(store):
    store.delete(BY_DISTANCE[:1000])
    for step in (store.compact, store.close):
        ranks = [hit.metadata["rank"] for hit in store.search(QUERY, 10)]
        assert len(set(ranks)) == 10
        assert 1000 <= min(ranks) <= max(ranks) < 1100
        step()


def test_deleting_everything_rebuilding_and_adding_again(store):
    store.delete(range(ROWS))
    assert len(store.search(QUERY)) == store.rebuild().rows == 0
    store.add(range(300), VECTORS[:300])
    for step in (store.maintain, store.close):
        hits = store.search(QUERY)
        assert (len(hits), hits[0].id) == (10, 0)
        step()


def test_an_updated_row_appears_once_with_its_new_vector(store):
    store.update(0, vectors=QUERY)
    for step in (store.maintain, store.close):
        hits = store.search(VECTORS[0], 50)
        assert [hit.vector.tolist() for hit in hits if hit.id == 0] == [QUERY.tolist()]
        step()


def test_a_k_of_500_and_one_above_the_row_count(store):
    ids = set(store.search(QUERY, 500).ids.tolist())
    assert len(ids) == 500
    assert len(ids & set(BY_DISTANCE[:500].tolist())) >= 450
    assert sorted(store.search(QUERY, ROWS + 1).ids.tolist()) == list(range(ROWS))


def test_a_filter_that_matches_twenty_distant_rows_by_a_float_bound(store):
    hits = store.search(QUERY, 30, where={"rank": {"$gt": ROWS - 20.5}})
    assert hits.ids.tolist() == BY_DISTANCE[-20:].tolist()


@pytest.mark.parametrize(
    "convert", [lambda x: x.repeat(2, axis=1)[:, ::2], np.asfortranarray, lambda x: x.astype(">f4")]
)
def test_strided_fortran_and_big_endian_arrays(store, convert):
    plain = VECTORS[:20] + np.float32(0.5)
    assert store.search_many(convert(plain)).ids.tolist() == store.search_many(plain).ids.tolist()
    store.add(range(-20, 0), convert(plain))
    assert [store.search(row, 1)[0].id for row in convert(plain)] == list(range(-20, 0))
