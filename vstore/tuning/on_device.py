"""Curves for a GPU, whose searches differ from those that an index's saved curve measured."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from vstore.engine.saved_index import SavedIndex
from vstore.engine.snapshot import Snapshot
from vstore.kernels.workers import Workers
from vstore.tuning.calibration import measure_curves
from vstore.tuning.trial import without_rows

# With the commit that each was measured at.
_curves: WeakKeyDictionary[SavedIndex, tuple[int, Sequence[Any]]] = WeakKeyDictionary()


def curves_of(snapshot: Snapshot, saved: SavedIndex) -> list[Sequence[Any]]:
    """The curves that a search must satisfy. A GPU's is measured when a handle first needs it.

    The saved one counts there too, so that no device searches with less effort than the CPU.
    """
    entry = saved.entry
    if not (snapshot.residence and entry.curve and entry.asked_recall and (index := saved.data())):
        return [entry.curve]
    known = _curves.get(saved)
    # Deletions make a search try harder, so a curve does not hold for the states before it.
    if known is None or snapshot.commit < known[0]:
        # Newer rows are always found, which would flatter the index.
        live = snapshot.live_rows()
        indexed = without_rows(snapshot, live[live >= index.covered])
        queries = saved.sample_queries()
        curve = measure_curves(indexed, index, queries, entry.asked_recall, Workers()).usual
        known = _curves[saved] = snapshot.commit, curve
    return [entry.curve, known[1]]
