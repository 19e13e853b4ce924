"""The calls in the order in which they run, and the physical limit of each."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from survey.data import QUERIES, Data
from survey.limits import COMMIT, DISK, MEMORY, PROCESS

# How many bytes, commits and processes a call takes at least.
Needs = Callable[[Data], Mapping[str, float]]


class Call(NamedTuple):
    name: str
    # Of a store's face, which takes the number of the turn and then the arguments.
    method: str
    arguments: tuple[Any, ...] = ()
    needs: Needs | None = None
    # A call that is not repeated changes the store, or takes long.
    repeated: bool = True
    # Whether it runs in every scenario, and not just the usual one.
    everywhere: bool = False
    most_rows: float = math.inf
    # The power of the rows with which its job grows.
    power: int = 0


def _reads(share: float = 1.0, **more: float) -> Needs:
    return lambda data: {MEMORY: share * data.rows * data.row_bytes, **more}


def _writes(share: float = 1.0, **more: float) -> Needs:
    return lambda data: {DISK: share * data.rows * data.row_bytes, COMMIT: 1, **more}


def _commit(data: Data) -> dict[str, float]:
    return {COMMIT: 1}


def _process(data: Data) -> dict[str, float]:
    return {PROCESS: 1}


def _whole(name: str, method: str, *arguments: Any, **options: Any) -> Call:
    """A call that goes through the rows. It runs once, unless it is `repeated`."""
    return Call(name, method, arguments, power=1, **{"repeated": False, **options})


def _command(words: str, needs: Needs = _process, most_rows: float = math.inf) -> Call:
    name = "vstore " + " ".join(word for word in words.split() if not word.isupper())
    power = int(needs is not _process)
    return Call(name, "command", (words,), needs, False, most_rows=most_rows, power=power)


_SLOW = {"most_rows": 100_000}
BUILD = _whole("build", "build", everywhere=True)
CHURN = _whole("churn", "churn", needs=_writes(), everywhere=True)

CALLS = (
    _whole("add", "add", needs=_writes(), everywhere=True),
    BUILD,
    CHURN,
    _whole("add, no metadata", "add_bare", needs=_writes(0.8)),
    _whole("add, Arrow table", "add_table", needs=_writes(), **_SLOW),
    Call("open", "reopen"),
    Call("info", "info"),
    Call("snapshot", "snapshot"),
    Call("get", "get", everywhere=True),
    Call("id in store", "contains"),
    Call("get_many, 1,000", "get_many", (1000,), everywhere=True),
    Call("len", "count", (False,)),
    Call("count, filtered", "count", (True,), power=1),
    Call("scan, filtered page of 100", "page"),
    _whole("scan", "scan", needs=_reads(), repeated=True),
    _whole("scan to Arrow", "to_arrow", needs=_reads(), everywhere=True, repeated=True),
    Call("search, k=1", "search", (1,)),
    Call("search", "search", (10,), everywhere=True),
    Call("search, k=100", "search", (100,)),
    Call("search, k=1,000", "search", (1000,), everywhere=True),
    Call("search, k=10,000", "search", (10_000,), power=1),
    Call("search to Arrow, k=1,000", "search_to_arrow", (1000,)),
    Call("search, exact", "exact", (), _reads(0.8), everywhere=True, power=1),
    Call("search, new 0.1% filter", "narrow", everywhere=True, power=1),
    Call("search, new 30% filter", "wide"),
    Call("search, offset=100", "shaped", ({"offset": 100},)),
    Call("search, max_distance", "within"),
    Call("search, group_by", "grouped"),
    Call("search, diversity", "shaped", ({"diversity": 0.5},), everywhere=True),
    Call(f"search_many, {QUERIES}", "search_many", everywhere=True),
    Call("similar", "similar"),
    Call("search_text", "search_text", power=1),
    Call("search_hybrid", "search_hybrid", power=1),
    _whole("evaluate", "evaluate"),
    _whole("advise", "advise", most_rows=1000),
    _whole("export, npy", "export", "npy", needs=_writes(0.8)),
    _whole("export, Parquet", "export", "parquet", needs=_writes(), repeated=True),
    _whole("export, JSONL", "export", "jsonl", needs=_writes(3), **_SLOW),
    _whole("export, CSV", "export", "csv", needs=_writes(3), **_SLOW),
    _whole("export, HDF5", "export", "h5", needs=_writes(), **_SLOW),
    _whole("import_file, npy", "import_file", "npy", needs=_writes(0.8)),
    _whole("import_file, Parquet", "import_file", "parquet", needs=_writes()),
    _whole("import_file, JSONL", "import_file", "jsonl", needs=_writes(3), **_SLOW),
    _whole("import_file, CSV", "import_file", "csv", needs=_writes(3), **_SLOW),
    _whole("import_file, HDF5", "import_file", "h5", needs=_writes(), **_SLOW),
    _whole("verify", "verify", needs=_reads()),
    _whole("repair", "repair", needs=_reads()),
    _whole("backup", "backup", needs=_writes()),
    Call("new process to first search", "first_search", (), _process),
    _command("info STORE"),
    _command("get STORE ID"),
    _command("count STORE"),
    _command("search STORE QUERY"),
    _command("export STORE ROWS", _writes(0.8, process=1), **_SLOW),
    _command("import NEW ROWS", _writes(0.8, process=1), **_SLOW),
    _command("verify STORE", _reads(process=1), **_SLOW),
    _command("repair STORE", _reads(process=1), most_rows=1000),
    _command("backup STORE COPY", _writes(process=1), most_rows=1000),
    _command("evaluate STORE", _reads(process=1), most_rows=1000),
    _command("cluster ROWS K CENTROIDS LABELS", _reads(process=1), most_rows=1000),
    _command("build NEW", _writes(process=1), most_rows=1000),
    _command("rebuild NEW", _writes(process=1), most_rows=1000),
    _command("drop-index NEW", most_rows=1000),
    _command("delete NEW ID", most_rows=1000),
    _command("compact NEW", _writes(process=1), most_rows=1000),
    _command("maintain NEW", most_rows=1000),
    _whole("LangChain add_texts", "chain_add", **_SLOW),
    Call("LangChain similarity_search", "chain_search", (False,), **_SLOW),
    Call("LangChain, filtered", "chain_search", (True,), **_SLOW),
    Call("LangChain max_marginal_relevance", "chain_diverse", **_SLOW),
    Call("LangChain get_by_ids, 100", "chain_get", **_SLOW),
    Call("LangChain delete", "chain_delete", (), _commit, **_SLOW),
    Call("upsert, 1", "upsert", (1,), _commit, everywhere=True),
    Call("upsert, 1, then a filtered search", "write_then_search", (), _commit),
    Call("update, 1", "update", (), _commit),
    Call("transaction of 10 upserts", "transaction", (), _commit),
    Call("attrs, set", "set_attr", (), _commit),
    Call("upsert, 1,000", "upsert", (1000,), _commit, repeated=False, everywhere=True),
    Call("delete, 1", "delete", (), _commit),
    _whole("update, 10% by filter", "update_where", needs=_writes(0.02), everywhere=True),
    Call("search, after that update", "search", (10,)),
    _whole("maintain", "maintain", **_SLOW),
    _whole("delete, 10% by filter", "delete_where", needs=_commit),
    _whole("compact", "compact", needs=_writes(), **_SLOW),
    _whole("rebuild", "rebuild", **_SLOW),
    _whole("drop_index", "drop_index", needs=_commit),
)
