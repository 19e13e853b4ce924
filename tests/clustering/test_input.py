"""The rows and settings that the k-means classes take, and those that they refuse."""

import tempfile
import tracemalloc

import numpy as np
import pytest

from vstore import InvalidInputError, StorageError
from vstore.clustering import FinalAssignmentMode, KMeans, QGKMeans, SuperKMeans, intake

RESULTS = ("centroids", "assignments", "distances", "final_obj", "obj", "iteration_stats")
FORMS = {
    "list": lambda x: x.tolist(),
    "float16": lambda x: x.astype(np.float16),
    "float64": lambda x: x.astype(np.float64),
    "bytes": lambda x: x.astype(np.uint8),
    "big-endian": lambda x: x.astype(">f4"),
    "by columns": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("copied_bytes", [0, 2**20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_rows_gives_the_same_result(form, copied_bytes, monkeypatch):
    monkeypatch.setattr(intake, "_MOST_COPIED_BYTES", copied_bytes)
    x = np.random.default_rng(0).integers(200, size=(300, 19)).astype(np.float32)
    plain, model = KMeans(19, 5), KMeans(19, 5)
    plain.train(x)
    model.train(FORMS[form](x))
    assert np.array_equal(model.centroids, plain.centroids)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_memory_map_is_never_copied_into_memory(make, tmp_path, dtype):
    x = np.random.default_rng(0).random((40_000, 256), np.float32)
    np.save(tmp_path / "x.npy", x.astype(dtype))
    model = make(256, 40, niter=1)
    model.train(x[:2100])
    tracemalloc.start()
    model.train(np.load(tmp_path / "x.npy", mmap_mode="r"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(model.assignments) == len(x)
    assert peak < x.nbytes / 3


def test_a_copy_that_cannot_be_written_is_a_storage_error(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(StorageError, match="absent"):
        KMeans(2, 1).train(np.broadcast_to(0.0, (10**7, 2)))


def spoiled(value):
    x = np.eye(4, dtype=np.float32)
    x[2, 1] = value
    return x


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.eye(4)[:2], "number of rows, 2; got 3"),
        (spoiled(np.nan), "row 2 .* nan"),
        (spoiled(np.inf), "row 2 .* inf"),
        (spoiled(1e16), "row 2 .* magnitude"),
        (spoiled(1), "row 2 .* normalised"),
        (np.eye(5), r"\(rows, 4\); got \(5, 5\)"),
        ([["a"] * 4] * 4, "real numbers"),
    ],
)
def test_a_refused_fit_keeps_the_last_good_one(make, x, message):
    model = make(4, 3, spherical=True)
    with pytest.raises(InvalidInputError, match=message):
        model.train(x)
    assert all(getattr(model, name) is None for name in RESULTS)

    model.train(np.eye(4))
    good = [getattr(model, name) for name in RESULTS]
    with pytest.raises(InvalidInputError, match=message):
        model.train(x)
    assert all(getattr(model, name) is old for name, old in zip(RESULTS, good, strict=True))


def test_an_interrupted_fit_keeps_the_last_good_one(make, blobs):
    def interrupt(phase, done, total):
        if phase == "assigning":
            raise KeyboardInterrupt

    x, model = blobs(400, 6), make(6, 5)
    model.train(x)
    centroids, labels = model.centroids.copy(), model.assignments.copy()
    with pytest.raises(KeyboardInterrupt):
        model.train(x[::-1] + 1, progress=interrupt)
    assert np.array_equal(model.centroids, centroids)
    assert np.array_equal(model.assignments, labels)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (KMeans, "d", 0),
        (KMeans, "d", 65_537),
        (KMeans, "k", 0),
        (KMeans, "k", 2.5),
        (KMeans, "niter", 0),
        (KMeans, "niter", True),
        (KMeans, "num_threads", -1),
        (KMeans, "seed", -1),
        (KMeans, "early_stop_threshold", 1.5),
        (KMeans, "early_stop_threshold", float("nan")),
        (KMeans, "spherical", "no"),
        (KMeans, "final_assignment", "best"),
        (SuperKMeans, "quantization_bits", 4),
        (SuperKMeans, "sampling_fraction", 0),
        (SuperKMeans, "refinements", -1),
        (QGKMeans, "quantization_bits", 3),
        (QGKMeans, "graph_degree", 48),
        (QGKMeans, "ef_search", 0),
        (QGKMeans, "ef_build", 0),
        (QGKMeans, "graph_build_iterations", 0),
    ],
)
def test_a_bad_setting_is_named(kind, name, value):
    with pytest.raises(InvalidInputError, match=f"^{name} must"):
        kind(**{"d": 4, "k": 2, name: value})


def test_final_assignment_modes():
    assert FinalAssignmentMode.SymphonyQG is FinalAssignmentMode.Approximate
    assert KMeans(2, 2).final_assignment is FinalAssignmentMode.Approximate
    assert KMeans(2, 2, final_assignment="Exact").final_assignment is FinalAssignmentMode.Exact


def test_assign_needs_a_fit():
    with pytest.raises(InvalidInputError, match="train first"):
        KMeans(2, 2).assign([[0, 0]])


def test_only_a_verbose_model_reports_and_warns(capsys):
    KMeans(4, 2).train(np.eye(4))
    assert capsys.readouterr() == ("", "")
    KMeans(4, 2, verbose=True).train(np.eye(4))
    said = capsys.readouterr().err
    assert "fewer than 39" in said
    assert "iteration 2" in said
    KMeans(4, 2, verbose=True, min_points_per_centroid=2).train(np.eye(4))
    assert "fewer" not in capsys.readouterr().err
