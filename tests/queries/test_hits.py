"""Hits show each row as it is, wherever it lies and however it is read."""

import numpy as np
import pytest

import vstore


@pytest.mark.parametrize("id_of", [lambda n: -(n**5), lambda n: f"é{n}" + "x" * (n % 40) * 7])
def test_hits_show_filed_revised_and_recent_rows(tmp_path, id_of):
    model = [{"n": n, "text": "y" * (n % 600)} if n % 7 else {} for n in range(2500)]
    with vstore.open(tmp_path, dim=1) as store:
        store.add([id_of(n) for n in range(2500)], np.arange(2500)[:, None], model)
        # The first update goes to the files, and the second stays in the tail.
        for changed in (range(0, 2500, 5), [1, 5]):
            store.update([id_of(n) for n in changed], set={"n": len(changed)})
            for n in changed:
                model[n] |= {"n": len(changed)}
        store.add(id_of(2500), [2500], {"n": 2500})
        expected = [(id_of(n), n, fields) for n, fields in enumerate([*model, {"n": 2500}])]
        hits = store.search([0], k=3000)
        # The first reading checks the columns, and later ones copy from them.
        for part in (slice(None), slice(None), slice(None, None, -3), slice(0)):
            assert [(hit.id, hit.distance, hit.metadata) for hit in hits[part]] == expected[part]
        hit = hits[8]
        assert hit.metadata is hit.metadata


def test_changing_an_array_leaves_the_hits_as_they_were(tmp_path):
    with vstore.open(tmp_path, dim=1) as store:
        store.add([9, 5], [[1], [2]], [{"text": "a"}, {"text": "a b"}])
        hits, batch, scored = store.search([0]), store.search_many([[0]]), store.search_text("a")
        for array in (hits.ids, batch.ids, scored.scores):
            array.sort()
        assert [hit.id for hit in hits] == batch[0].ids.tolist() == [9, 5]
        assert scored[0].score > scored[1].score
