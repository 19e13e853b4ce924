"""The lines of the report. Programs parse them, so their form is fixed."""

from collections.abc import Sequence
from typing import Final

from vstore import IndexInfo
from vstore.benchmark.quality import FIRST_HIT_RANKS, Quality
from vstore.benchmark.settings import describe_settings
from vstore.benchmark.workload import DIM, K, Workload

_FLOAT32_BYTES: Final = 4


def percentile(ascending: Sequence[float], percent: int) -> float:
    """The nearest-rank percentile: a real sample, never an interpolation."""
    rank = -(-percent * len(ascending) // 100)
    return ascending[max(rank, 1) - 1]


def workload_line(workload: Workload) -> str:
    mode, parity, truth = (
        ("sift1m-smoke", "non-parity", "recomputed-flat-selected-base-top-100")
        if workload.smoke
        else ("sift1m-full", "bustub-sift1m", "supplied-sift1m-top-100")
    )
    return (
        f"workload: mode={mode}, parity={parity}, rows={len(workload.base)}, dimensions={DIM}, "
        f"queries={len(workload.queries)}, metric=euclidean, k={K}, truth={truth}"
    )


def index_line(kind: str, build_s: float, latencies_s: Sequence[float], quality: Quality) -> str:
    ascending = sorted(latencies_s)
    search_s = sum(ascending)
    first_hits = zip(FIRST_HIT_RANKS, quality.first_hit, strict=True)
    fields = [
        f"config={describe_settings(kind)}",
        f"build_s={build_s:.3f}",
        f"search_s={search_s:.3f}",
        f"qps={len(ascending) / search_s:.1f}",
        *(f"first_hit@{rank}={share:.4f}" for rank, share in first_hits),
        f"overlap@{K}={quality.overlap:.4f}",
        f"returned_min={min(quality.returned)}",
        f"returned_avg={sum(quality.returned) / len(quality.returned):.1f}",
        f"returned_max={max(quality.returned)}",
        f"p50_ms={1000 * percentile(ascending, 50):.3f}",
        f"p99_ms={1000 * percentile(ascending, 99):.3f}",
    ]
    return f"{kind}: {', '.join(fields)}"


def bytes_line(ivf_pq: IndexInfo) -> str:
    """Counts one byte a code and float32 codebooks, however the index really packs them."""
    codes = ivf_pq.rows * ivf_pq.parameters["subquantizers"]
    codebooks = ivf_pq.parameters["codebook_size"] * DIM * _FLOAT32_BYTES
    searched, full = codes + codebooks, ivf_pq.full_vectors_bytes
    return (
        f"ivf_pq search representation: codes_bytes={codes}, codebooks_bytes={codebooks}, "
        f"search_bytes={searched}, full_vectors_bytes={full}, compression={full / searched:.1f}x"
    )
