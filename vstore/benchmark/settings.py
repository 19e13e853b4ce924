"""The five fixed index configurations, in report order. They are not tuning advice."""

from collections.abc import Mapping
from typing import Any, Final

from vstore.benchmark.workload import K

_LISTS: Final = {"partitions": 32, "probes": 6, "iterations": 12}
_GRAPH: Final = {"max_connections": 12, "ef_construction": 64, "ef_search": 40}

SETTINGS: Final[Mapping[str, Mapping[str, Any]]] = {
    "flat": {},
    "ivf_flat": {**_LISTS, "seed": 7},
    "nsw": _GRAPH,
    "hnsw": {**_GRAPH, "max_level": 12, "seed": 7},
    "ivf_pq": {**_LISTS, "subquantizers": 4, "codebook_size": 16, "rerank": 100, "seed": 7},
}


def describe_settings(kind: str) -> str:
    fields = []
    for name, value in SETTINGS[kind].items():
        if name == "ef_search":
            # A beam is never narrower than k, so the stored width alone would understate the work.
            fields += [f"{name}_configured={value}", f"{name}_effective={max(value, K)}"]
        else:
            fields.append(f"{name}={value}")
    return ",".join(fields) or "exact"
