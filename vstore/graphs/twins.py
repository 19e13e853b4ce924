"""Rows with the same code share one node. Apart, they would crowd beams and edges."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from vstore.codes.nodes import Codes
from vstore.kernels.compiler import kernel
from vstore.kernels.pointers import Longs, cast
from vstore.vectors import Array

_MIXER: Final = 0x2545F4914F6CDD1D


@kernel
def _hash_codes(codes: Codes, count: int, hashes: Longs) -> None:
    for node in range(count):
        words, mixed = cast(codes.data + node * codes.size, np.int64), 0
        for i in range(codes.size // 8):
            mixed = (mixed ^ words[i]) * _MIXER
            mixed ^= mixed >> 29 & (1 << 35) - 1
        hashes[node] = mixed


@dataclass(frozen=True)
class Twins:
    # The first code of each group, ascending.
    firsts: Array
    # For each code, the first of its group.
    first_of: Array

    @classmethod
    def among(cls, codes: Codes) -> "Twins":
        # Every twin is re-scored from its own vector, so a hash collision returns no wrong hit.
        hashes = np.empty(len(codes.data), np.int64)
        _hash_codes(codes, len(hashes), hashes)
        ordered = np.sort(hashes)
        shared = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
        _, firsts, groups = np.unique(hashes[shared], return_index=True, return_inverse=True)
        first_of = np.arange(len(hashes))
        first_of[shared] = shared[firsts[groups]]
        return cls(np.flatnonzero(first_of == np.arange(len(hashes))), first_of)

    def labels(self, rows: Array) -> tuple[Array, Array]:
        """From each code's row, the labels and the runs of twins that `GraphIndex` describes."""
        sizes = np.bincount(self.first_of)
        twins = np.flatnonzero(sizes[self.first_of] > 1)
        runs = rows[twins[np.argsort(self.first_of[twins], kind="stable")]].astype(np.int32)
        sizes = sizes[self.firsts]
        ends = np.cumsum(sizes[sizes > 1])
        runs[ends - 1] = ~runs[ends - 1]
        labels = rows[self.firsts].astype(np.int32)
        labels[sizes > 1] = ~(ends - sizes[sizes > 1])
        return labels, runs
