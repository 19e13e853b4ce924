"""Every kernel with several threads to a block and several lanes to a team, as on a GPU."""

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def crowded(is_simulated, monkeypatch):
    from vstore.gpu import exact, walk

    if is_simulated:
        from vstore.gpu import simulated

        monkeypatch.setattr(simulated, "THREADS", 4)
        monkeypatch.setattr(simulated, "LANES", 2)
    monkeypatch.setattr(exact, "_SIFTED_ROWS", 16)
    monkeypatch.setattr(exact, "_MEASURED_ROWS", 16)
    monkeypatch.setattr(walk, "_TABLE_BITS", 1)


def test_tiles_and_splits_add_up_to_an_exact_search(stored, normal, room):
    rows = stored(normal(75, 36), metric="cosine", dtype="float16")
    room(0, workspace=8192)
    rows.delete([3, 40])
    rows.check(normal(1, 36), 2)


def test_measuring_every_row(stored, normal, monkeypatch):
    monkeypatch.setattr("vstore.gpu.exact.MOST_KEPT", 16)
    stored(normal(37, 5), metric="dot").check(normal(2, 5), 30)


@pytest.mark.parametrize("kind", ["ivf_flat", "ivf_pq"])
def test_lists(stored, normal, kind):
    rows = stored(normal(40, 36), kind, partitions=2, probes=2)
    assert rows.check(normal(1, 36), 1).startswith(kind)


def test_a_walk_that_forgets_what_it_saw_and_meets_twins(stored, normal):
    vectors = normal(90)
    vectors[50:53] = vectors[7]
    rows = stored(vectors, "cagra", degree=12, ef_search=10)
    assert rows.check(vectors[7:8] + np.float32(0.01), 5).startswith("cagra")


def test_the_simulator_notices_threads_that_wait_at_different_barriers(device, is_simulated):
    from vstore.gpu.language import cu, kernel

    @kernel
    def astray(odd: int) -> None:
        if cu.thread() == odd:
            cu.barrier()
        else:
            cu.barrier()

    if not is_simulated:
        pytest.skip("a GPU would hang")
    with pytest.raises(AssertionError, match="different barriers"):
        device.launch(astray, (1, 1), 0, 1)
