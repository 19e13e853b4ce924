"""Finds every node's nearest neighbours in the cells of nodes around it.

A product within a block costs a small share of a product on a walk, which waits for memory. So a
node meets thousands of others in the time that a walk would meet hundreds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

import numpy as np

from vstore.codes.lists import Lists
from vstore.codes.node_encoding import encode_means
from vstore.codes.nodes import Codes
from vstore.graphs.beam import new_beams, nodes_in
from vstore.graphs.blocks import Blocks, blocks_of, fill_beams
from vstore.kernels.workers import Workers
from vstore.vectors import Array

_CELL_ROWS: Final = 256
# Up to this many codes are quicker to scan than to probe.
_ONE_CELL: Final = 4096
# How often the cells' means are taken and the nodes dealt out again.
_ROUNDS: Final = 2
_MEAN_PROBES: Final = 24
# This many nodes share each pass over a cell, if their codes take no more than these bytes.
_GROUP, _GROUP_BYTES = 2048, 2**20


@dataclass(frozen=True)
class Cells:
    blocks: Blocks
    # Of the cells' means; None where there is a single cell.
    above: "Cells | None"

    @classmethod
    def of(cls, codes: Codes, workers: Workers) -> "Cells":
        """Each run of the 8-bit codes seeds a cell, so runs should be close together in space."""
        nodes = np.arange(len(codes.data), dtype=np.int32)
        above, owners, count = None, np.zeros_like(nodes), 1
        if len(nodes) > _ONE_CELL:
            owners = nodes // _CELL_ROWS
            for _ in range(_ROUNDS):
                means = encode_means(codes, owners)
                above, count = cls.of(means, workers), len(means.data)
                above.search(
                    codes,
                    1,
                    _MEAN_PROBES,
                    lambda batch, beams: owners.put(batch, nodes_in(beams[:, 0])),
                    workers,
                )
        return cls(blocks_of(codes, Lists.of(nodes, owners, count), workers), above)

    def nearest(self, codes: Codes, nodes: Array, width: int, probes: int) -> Array:
        """A beam for each of the nodes."""
        probes = min(probes, self.blocks.cells)
        probed = new_beams(len(nodes), probes)
        if probes == self.blocks.cells:
            probed[:, :probes] = 2 * np.arange(probes)
        elif self.above:
            probed = self.above.nearest(codes, nodes, probes, _MEAN_PROBES)
        beams = new_beams(len(nodes), width)
        fill_beams(self.blocks, codes, nodes, len(nodes), probed, probes, beams, width)
        return beams

    def search(
        self,
        codes: Codes,
        width: int,
        probes: int,
        take: Callable[[Array, Array], object],
        workers: Workers,
        phase: str = "",
    ) -> None:
        """Hands `take` each group of the codes' numbers, with their beams."""

        def run(start: int, stop: int) -> None:
            batch = np.arange(start, stop, dtype=np.int32)
            take(batch, self.nearest(codes, batch, width, probes))

        workers.run(run, len(codes.data), min(_GROUP, 1 + _GROUP_BYTES // codes.size), phase)
