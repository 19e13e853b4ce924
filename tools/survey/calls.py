"""The calls in the order in which they run, and the physical limit of each."""

import math
from typing import Any, NamedTuple

from survey.data import CENTROIDS, CODE_QUERIES, HYPERPLANES, ITERATIONS, QUERIES
from survey.face import VECTORS, WORDS
from survey.limits import Needs, commits, hits, process, products, reads, writes


class Call(NamedTuple):
    name: str
    # Of a store's face, which takes the number of the turn and then the arguments.
    method: str
    arguments: tuple[Any, ...]
    needs: Needs
    # The stores take turns for this many rounds. A call that cannot be made twice has one.
    rounds: int = 3
    # The most times that it is made in one round.
    turns: int = 100
    # Whether it runs in every scenario, and not just the usual one.
    everywhere: bool = False
    most_rows: float = math.inf
    # The power of the rows with which its job grows.
    power: int = 0
    # Those that it makes or uses.
    indexes: tuple[str, ...] = ()
    rehearsed: bool = True
    # Whether memory is touched before it. A long call would outlast the effect.
    warmed: bool = False


def _call(name: str, needs: Needs, method: str, *arguments: Any, **options: Any) -> Call:
    return Call(name, method, arguments, needs, **options)


def _search(name: str, count: int, method: str, *arguments: Any, **options: Any) -> Call:
    return _call(name, hits(count), method, *arguments, **{"indexes": (VECTORS,), **options})


def _whole(name: str, needs: Needs, method: str, *arguments: Any, **options: Any) -> Call:
    """A call that goes through the rows."""
    usual = {"power": 1, "turns": 1, "warmed": options.get("rounds") != 1}
    return _call(name, needs, method, *arguments, **usual | options)


def _command(words: str, needs: Needs | None = None, **options: Any) -> Call:
    """A word in capitals stands for a value. A command that changes the store NEW runs once."""
    name = "vstore " + " ".join(word for word in words.split() if not word.isupper())
    usual = {"rounds": 1 if "NEW" in words else 3, "power": int(bool(needs)), "rehearsed": False}
    least = needs + process if needs else process
    return _whole(name, least, "command", words, **usual | options)


def _files(label: str, suffix: str, share: float, **options: Any) -> tuple[Call, Call]:
    return (
        _whole(f"export, {label}", writes(share), "export", suffix, **options),
        _whole(f"import_file, {label}", writes(share), "import_file", suffix, **options),
    )


def _train(name: str, given: dict[str, Any] | None = None, **options: Any) -> Call:
    label = ", ".join([f"{name}.train", *(given or ())])
    return _whole(label, products(CENTROIDS * ITERATIONS), "train", name, given or {}, **options)


_SLOW: dict[str, Any] = {"most_rows": 100_000}
_TINY: dict[str, Any] = {"most_rows": 1000}
_ONCE: dict[str, Any] = {"rounds": 1}
_ALL: dict[str, Any] = {"everywhere": True}
# A sample is thinned to this many rows.
_FITS = products(HYPERPLANES, 8192)
# Each code has HYPERPLANES bits, or four times as many.
_CODE_SCANS = reads(0.04 * CODE_QUERIES), reads(0.15 * CODE_QUERIES)

ADD = _whole("add", writes(), "add", **_ONCE, **_ALL)
BUILD = _whole("build", reads() + writes(0.5), "build", indexes=(VECTORS,), **_ONCE, **_ALL)
CHURN = _whole("churn", writes(), "churn", **_ONCE, **_ALL)

_LOADS = (
    ADD,
    BUILD,
    CHURN,
    _whole("add, no metadata", writes(0.8), "add_bare"),
    _whole("add, Arrow table", writes(), "add_table", **_SLOW),
    _call("open a new store", commits, "create", turns=1),
)
_READS = (
    _call("open and close", hits(1), "reopen"),
    _call("info", hits(1), "info"),
    _call("snapshot", hits(1), "snapshot"),
    _call("attrs, get", hits(1), "get_attr"),
    _call("get", hits(1), "get", **_ALL),
    _call("id in store", hits(1), "contains"),
    _call("get_many, 1,000", hits(1000), "get_many", 1000, **_ALL),
    _call("len", hits(1), "count", False),
    _call("count, filtered", hits(1), "count", True, power=1),
    _call("scan, filtered page of 100", hits(100), "page"),
    _call("scan, 100 after an id", hits(100), "page_after"),
    _whole("scan", reads(), "scan"),
    _whole("scan to Arrow", reads(), "to_table", "arrow", turns=100, **_ALL),
    _whole("scan to pandas", reads(), "to_table", "pandas"),
    _whole("scan to Polars", reads(), "to_table", "polars"),
)
_SEARCHES = (
    _search("search, k=1", 1, "search", 1),
    _search("search", 10, "search", 10, **_ALL),
    _search("search, k=100", 100, "search", 100),
    _search("search, k=1,000", 1000, "search", 1000, **_ALL),
    _search("search, k=10,000", 10_000, "search", 10_000, power=1),
    _search("search to Arrow, k=1,000", 1000, "search_to_arrow", 1000),
    _call("search, exact", reads(vectors_only=True), "exact", power=1, **_ALL),
    _search("search, new 0.1% filter", 10, "narrow", power=1, **_ALL),
    _search("search, new 30% filter", 10, "wide"),
    _search("search, offset=100", 110, "shaped", {"offset": 100}),
    _search("search, recall=0.99", 10, "shaped", {"recall": 0.99}),
    _search("search, max_distance", 10, "within"),
    _search("search, group_by", 10, "grouped"),
    _search("search, diversity", 10, "shaped", {"diversity": 0.5}, **_ALL),
    _search(f"search_many, {QUERIES}", 10 * QUERIES, "search_many", **_ALL),
    _search("search_many to Arrow", 10 * QUERIES, "search_many_to_arrow"),
    _search("similar", 10, "similar"),
    _call("search_text", hits(10), "search_text", power=1, indexes=(WORDS,)),
    _search("search_hybrid", 10, "search_hybrid", power=1, indexes=(VECTORS, WORDS)),
    _whole("evaluate", products(QUERIES), "evaluate"),
    _whole("advise, two kinds", writes(), "advise", rehearsed=False, **_SLOW),
)
_FILES = (
    *_files("npy", "npy", 0.8),
    *_files("fvecs", "fvecs", 0.8, **_SLOW),
    *_files("fbin", "fbin", 0.8, **_SLOW),
    *_files("Parquet", "parquet", 1),
    *_files("JSONL", "jsonl", 3, **_SLOW),
    *_files("CSV", "csv", 3, **_SLOW),
    *_files("HDF5", "h5", 1, **_SLOW),
    _whole("verify", reads(), "verify"),
    _whole("repair", reads(), "repair"),
    _whole("backup", writes(), "backup"),
)
_LIBRARY = (
    _train("KMeans"),
    _train("SuperKMeans"),
    _train("SuperKMeans", {"hierarchical": True}),
    _train("RaBitQKMeans", **_SLOW),
    _train("QGKMeans", **_SLOW),
    _whole("KMeans.assign", products(CENTROIDS), "assign"),
    _call("sketches.gaussian", hits(HYPERPLANES), "model", "gaussian"),
    _call("sketches.qr", products(HYPERPLANES, HYPERPLANES), "model", "qr"),
    _call("sketches.hadamard", hits(HYPERPLANES), "model", "hadamard"),
    _whole("sketches.pca", _FITS, "model", "pca"),
    _whole("sketches.hyperplanes", hits(2 * HYPERPLANES), "model", "hyperplanes"),
    _whole("a model's values", reads(2), "sketch_values"),
    _whole("bitsketch", reads(vectors_only=True), "sketch_bits"),
    _whole(f"hamming, {CODE_QUERIES} codes", _CODE_SCANS[0], "sketch_hamming"),
    _whole("QuantSketch", _FITS, "sketch_fit"),
    _whole("QuantSketch.encode", reads(vectors_only=True), "sketch_encode"),
    _whole("QuantSketch.decode", reads(), "sketch_decode"),
    _whole(f"QuantSketch.distances, {CODE_QUERIES}", _CODE_SCANS[1], "sketch_distances"),
    _whole(f"QuantSketch.query_distances, {CODE_QUERIES}", _CODE_SCANS[1], "sketch_query"),
)
_COMMANDS = (
    _call("new process to first search", process, "first_search", turns=1, rehearsed=False),
    _command("--help", **_TINY),
    _command("completion bash", **_TINY),
    _command("info STORE"),
    _command("get STORE ID"),
    _command("count STORE"),
    _command("search STORE QUERY"),
    _command("search STORE --text WORDS"),
    _command("export STORE ROWS", writes(0.8)),
    _command("import NEW ROWS", writes(0.8)),
    _command("verify STORE", reads()),
    _command("repair STORE", reads()),
    _command("backup STORE COPY", writes()),
    _command("evaluate STORE", reads()),
    _command("advise STORE --index qgraph", writes(), **_TINY),
    _command("warmup STORE", **_TINY),
    _command("recall --smoke SIFT", **_TINY),
    _command("cluster ROWS K CENTROIDS LABELS", reads()),
    _command("build NEW", writes(0.5), **_SLOW),
    _command("rebuild NEW", writes(0.5), **_SLOW),
    _command("drop-index NEW", **_SLOW),
    _command("delete NEW ID"),
    _command("compact NEW", writes(0.8)),
    _command("maintain NEW"),
)
_LANGCHAIN = (
    _whole("LangChain add_texts", writes(), "chain_add", **_ONCE, **_SLOW),
    _call("LangChain similarity_search", hits(4), "chain_search", False, **_SLOW),
    _call("LangChain, filtered", hits(4), "chain_search", True, **_SLOW),
    _call("LangChain, with scores", hits(4), "chain_scored", **_SLOW),
    _call("LangChain, by vector", hits(4), "chain_by_vector", **_SLOW),
    _call("LangChain max_marginal_relevance", hits(20), "chain_diverse", **_SLOW),
    _call("LangChain get_by_ids, 100", hits(100), "chain_get", **_SLOW),
    _call("LangChain delete", commits, "chain_delete", **_SLOW),
)
_WRITES = (
    _call("upsert, 1", commits, "upsert", 1, **_ALL),
    _call("upsert, 1, then a filtered search", commits, "write_then_search", indexes=(VECTORS,)),
    _call("update, 1", commits, "update"),
    _call("update, 1 vector", commits, "update_vector"),
    _call("transaction of 10 upserts", commits, "transaction"),
    _call("attrs, set", commits, "set_attr"),
    _call("upsert, 1,000", commits + hits(1000), "upsert", 1000, turns=1, **_ALL),
    _call("delete, 1", commits, "delete"),
    _whole("update, 10% by filter", writes(0.02), "update_where", **_ONCE, **_ALL),
    _search("search, after that update", 10, "search", 10),
    _whole("maintain", writes(0.5), "maintain", **_ONCE),
    _whole("delete, 10% by filter", commits, "delete_where", **_ONCE),
    _whole("compact", writes(), "compact", indexes=(VECTORS,), **_ONCE),
    _whole("rebuild", BUILD.needs, "rebuild", **_ONCE, **_SLOW),
    _whole("drop_index", commits, "drop_index", **_ONCE),
)
CALLS = (*_LOADS, *_READS, *_SEARCHES, *_FILES, *_LIBRARY, *_COMMANDS, *_LANGCHAIN, *_WRITES)
BY_NAME = {call.name: call for call in CALLS}
