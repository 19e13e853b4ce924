"""The peers, each at good settings. Builds use every core, and stay in memory."""

import functools
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import hnswlib
import numpy as np
from rabitqlib import IvfIndex, SymqgIndex

from bench.contender import Contender, Search, Setting, timed
from bench.corpus import Corpus
from vstore.kernels.workers import available_cores

_HNSW_LINKS = 16
_HNSW_BUILD_WIDTH = 128
_ROWS_PER_LIST = 256

_Find = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Peer:
    # Returns the index and the seconds that it took.
    build: Callable[[Corpus], tuple[Any, float]]
    save: Callable[[Any, str], object]
    load: Callable[[str, Corpus], Any]
    tune: Callable[[Any, Setting, int], _Find]
    refinements: tuple[int | None, ...] = (None,)


def _list_count(corpus: Corpus) -> int:
    return max(16, len(corpus.base) // _ROWS_PER_LIST)


def _training_rows(corpus: Corpus) -> np.ndarray:
    return corpus.base[: max(50_000, 64 * _list_count(corpus))]


@functools.cache
def _faiss_centroids(corpus: Corpus) -> tuple[np.ndarray, float]:
    """Trained once, as an IVF index would train them, and charged to every peer that uses them."""
    dim = corpus.base.shape[1]
    index = faiss.index_factory(dim, f"IVF{_list_count(corpus)},Flat")
    _, seconds = timed(index.train, _training_rows(corpus))
    return index.quantizer.reconstruct_n(0, index.nlist), seconds


def _faiss(recipe: str, knob: str | None, refinements: tuple[int | None, ...] = (None,)) -> Peer:
    def build(corpus: Corpus) -> tuple[Any, float]:
        faiss.omp_set_num_threads(available_cores())
        dim = corpus.base.shape[1]
        index = faiss.index_factory(dim, recipe.format(lists=_list_count(corpus), pairs=dim // 2))
        seconds = 0.0
        if knob == "nprobe":
            centroids, seconds = _faiss_centroids(corpus)
            faiss.extract_index_ivf(index).quantizer.add(centroids)
        elif knob == "efSearch":
            index.hnsw.efConstruction = _HNSW_BUILD_WIDTH
        seconds += timed(index.train, _training_rows(corpus))[1]
        return index, seconds + timed(index.add, corpus.base)[1]

    def tune(index: Any, setting: Setting, threads: int) -> _Find:
        faiss.omp_set_num_threads(threads)
        if knob:
            faiss.ParameterSpace().set_index_parameter(index, knob, setting.effort)
        if setting.refinement:
            index.k_factor = setting.refinement
        k = setting.k
        return lambda queries: index.search(queries, k)[1]

    return Peer(build, faiss.write_index, lambda file, _: faiss.read_index(file), tune, refinements)


def _build_hnswlib(corpus: Corpus) -> tuple[Any, float]:
    index = hnswlib.Index("l2", corpus.base.shape[1])
    index.init_index(len(corpus.base), M=_HNSW_LINKS, ef_construction=_HNSW_BUILD_WIDTH)
    return index, timed(index.add_items, corpus.base, num_threads=available_cores())[1]


def _load_hnswlib(file: str, corpus: Corpus) -> Any:
    index = hnswlib.Index("l2", corpus.base.shape[1])
    index.load_index(file)
    return index


def _tune_hnswlib(index: Any, setting: Setting, threads: int) -> _Find:
    index.set_ef(setting.effort)
    k = setting.k
    return lambda queries: index.knn_query(queries, k, num_threads=threads)[0]


def _build_rabitq_ivf(corpus: Corpus) -> tuple[Any, float]:
    index = IvfIndex(corpus.base.shape[1], _list_count(corpus), nbits=32, seed=1)
    cores = available_cores()
    return index, timed(index.add, corpus.base, num_threads=cores, fast_quantization=True)[1]


def _build_symphony(corpus: Corpus) -> tuple[Any, float]:
    index = SymqgIndex(corpus.base.shape[1], seed=1)
    return index, timed(index.add, corpus.base, num_threads=available_cores())[1]


def _rabitqlib(kind: Any, build: Callable[[Corpus], tuple[Any, float]]) -> Peer:
    def tune(index: Any, setting: Setting, threads: int) -> _Find:
        k, effort = setting.k, setting.effort
        return lambda queries: index.search(queries, k, effort, num_threads=threads)[0]

    return Peer(build, kind.save, lambda file, _: kind.load(file), tune)


PEERS = {
    "faiss-flat": _faiss("Flat", None),
    "faiss-ivfflat": _faiss("IVF{lists},Flat", "nprobe"),
    "faiss-ivfpq-fastscan": _faiss(
        "IVF{lists},PQ{pairs}x4fs,RFlat", "nprobe", refinements=(2, 3, 5, 8, 16, 32)
    ),
    "faiss-hnsw": _faiss(f"HNSW{_HNSW_LINKS}", "efSearch"),
    "hnswlib": Peer(_build_hnswlib, hnswlib.Index.save_index, _load_hnswlib, _tune_hnswlib),
    "rabitq-ivf": _rabitqlib(IvfIndex, _build_rabitq_ivf),
    "symphonyqg": _rabitqlib(SymqgIndex, _build_symphony),
}


def peer_contender(name: str, corpus: Corpus, reuse: Path | None, weigh: bool) -> Contender:
    """Builds a peer, or takes it from the folder `reuse`. `weigh` asks for its file's size."""
    peer = PEERS[name]
    if reuse:
        file = reuse / f"{corpus.name}-{len(corpus.base)}-{name}.index"
        index, seconds = _load_or_build(peer, corpus, file)
    else:
        index, seconds = peer.build(corpus)

    def tune(setting: Setting, threads: int) -> Search:
        find = peer.tune(index, setting, threads)
        return Search(find, find)

    size = None
    if weigh:
        size = file.stat().st_size if reuse else _saved_bytes(peer, index)
    return Contender(name, seconds, size, tune, peer.refinements)


def _load_or_build(peer: Peer, corpus: Corpus, file: Path) -> tuple[Any, float]:
    # Written last, so it also marks the index file as complete.
    note = file.with_suffix(".json")
    if note.exists():
        return peer.load(str(file), corpus), json.loads(note.read_text())["build_seconds"]
    index, seconds = peer.build(corpus)
    file.parent.mkdir(parents=True, exist_ok=True)
    peer.save(index, str(file))
    note.write_text(json.dumps({"build_seconds": seconds}))
    return index, seconds


def _saved_bytes(peer: Peer, index: Any) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "index")
        peer.save(index, str(file))
        return file.stat().st_size
