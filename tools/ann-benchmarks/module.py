"""vstore in the ann-benchmarks harness. docs/integrations.md says how to run it."""

import tempfile

import numpy as np

import vstore

from ..base.module import BaseANN

_METRICS = {"euclidean": "euclidean", "angular": "cosine", "dot": "dot"}


class VStore(BaseANN):
    """Builds on disk, and searches the reopened store through the public API."""

    def __init__(self, metric, parameters):
        self._metric = _METRICS[metric]
        self._parameters = dict(parameters)
        self._effort = None
        self._folder = tempfile.TemporaryDirectory(prefix="vstore-ann-")
        self._store = None

    def fit(self, vectors):
        if self._metric == "cosine":
            # Some corpora hold zero vectors, which are nobody's neighbour and have no direction.
            ids = np.flatnonzero(vectors.any(axis=1))
            vectors = vectors[ids]
        else:
            ids = np.arange(len(vectors))
        with vstore.open(self._folder.name, dim=vectors.shape[1], metric=self._metric) as store:
            store.add(ids, vectors)
            store.build(**self._parameters)
        self._store = vstore.open(self._folder.name, readonly=True)
        # The first searches load their kernels and check the index, which is part of getting ready.
        self.query(vectors[0], 1)
        self.batch_query(vectors[:64], 1)

    def set_query_arguments(self, effort):
        self._effort = effort

    def query(self, query, k):
        try:
            return self._store.search(query, k, effort=self._effort).ids
        except vstore.InvalidInputError:
            return self._store.search(self._with_direction(query), k, effort=self._effort).ids

    def batch_query(self, queries, k):
        self._batch = self._store.search_many(self._with_direction(queries), k, effort=self._effort)

    def get_batch_results(self):
        return self._batch.ids

    def done(self):
        if self._store is not None:
            self._store.close()
        self._folder.cleanup()

    def __str__(self):
        return f"vstore({self._parameters}, effort={self._effort})"

    def _with_direction(self, queries):
        """Under cosine, every answer to a zero query is as good as any other."""
        if self._metric != "cosine":
            return queries
        return np.where(queries.any(axis=-1, keepdims=True), queries, np.float32(1))
