"""Each k-means in the race, and the quality of its result. Peers are imported as they are used."""

from collections.abc import Callable

import numpy as np

from bench.corpus import Corpus
from vstore import clustering
from vstore.kernels.workers import available_cores

# Takes rows and k, and returns centroids and labels.
Clusterer = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]

_ITERATIONS = 10
_SCANNED_SHARE = 0.03
_NEIGHBOURS = 100
_BLOCK_ROWS = 1024


def _ours(kind: type[clustering.KMeans], **options: object) -> Clusterer:
    def cluster(base: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        model = kind(base.shape[1], k, **{"niter": _ITERATIONS, **options})
        model.train(base)
        return model.centroids, model.assignments

    return cluster


def _faiss(base: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    model = faiss.Kmeans(base.shape[1], k, niter=_ITERATIONS, max_points_per_centroid=len(base))
    model.train(base)
    return model.centroids, model.assign(base)[1]


def _superkmeans(**options: object) -> Clusterer:
    def cluster(base: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        from superkmeans import SuperKMeans

        model = SuperKMeans(k, base.shape[1], n_threads=available_cores(), **options)
        centroids = model.train(base)
        return centroids, model.assign_training_points(base, centroids)

    return cluster


def _rabitqlib(name: str) -> Clusterer:
    def cluster(base: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        import rabitqlib

        return _ours(getattr(rabitqlib, name), num_threads=available_cores())(base, k)

    return cluster


_SUPER = clustering.SuperKMeans
OURS = {
    "super-hier-rough": _ours(
        _SUPER, hierarchical=True, niter=3, sampling_fraction=0.2, refinements=0
    ),
    "super-hier-8": _ours(_SUPER, hierarchical=True),
    "super-hier": _ours(_SUPER, hierarchical=True, quantization_bits=0),
    "super-8": _ours(_SUPER, sampling_fraction=1),
    "super": _ours(_SUPER, sampling_fraction=1, quantization_bits=0),
    "rabitq": _ours(clustering.RaBitQKMeans),
    "qg": _ours(clustering.QGKMeans),
    "exact": _ours(clustering.KMeans),
}
PEERS = {
    "peer-super-hier-8": _superkmeans(hierarchical=True, quantizer="sq8"),
    "peer-super-hier-rabitq": _superkmeans(hierarchical=True, quantizer="rabitq"),
    "peer-super-hier-lvq4": _superkmeans(hierarchical=True, quantizer="lvq4"),
    "peer-super-hier": _superkmeans(hierarchical=True),
    "peer-super": _superkmeans(hierarchical=False, sampling_fraction=1.0, early_termination=False),
    "peer-rabitq": _rabitqlib("RaBitQKMeans"),
    "peer-qg": _rabitqlib("QGKMeans"),
    "peer-faiss": _faiss,
}


def quality(
    corpus: Corpus, centroids: np.ndarray, labels: np.ndarray
) -> tuple[float, float | None]:
    """The mean squared error of the labelled rows and, where those are all, the recall@100.

    Recall is that of an inverted file that scans the nearest lists up to 3% of the rows.
    """
    base, error = corpus.base[: len(labels)], 0.0
    for start in range(0, len(base), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        error += float(np.square(base[block] - centroids[labels[block]]).sum())
    if len(base) < len(corpus.base):
        return error / len(base), None
    order = np.argsort(np.square(centroids).sum(axis=1) - 2 * corpus.queries @ centroids.T, axis=1)
    sizes = np.bincount(labels, minlength=len(centroids))[order]
    before = np.cumsum(sizes, axis=1) - sizes
    scanned = np.empty(order.shape)
    shares = np.clip((_SCANNED_SHARE * len(base) - before) / np.maximum(sizes, 1), 0, 1)
    np.put_along_axis(scanned, order, shares, axis=1)
    recall = np.take_along_axis(scanned, labels[corpus.truth[:, :_NEIGHBOURS]], axis=1).mean()
    return error / len(base), float(recall)
