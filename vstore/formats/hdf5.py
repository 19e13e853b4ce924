"""The HDF5 layout of ann-benchmarks: vectors in `train`, the metric in the attribute `distance`.

An export adds the datasets `ids` and `metadata` (JSON), and the store's settings.
"""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import h5py

from vstore.errors import InvalidInputError
from vstore.formats.batches import (
    MAX_DICTS,
    Batch,
    Choices,
    Contents,
    Settings,
    Source,
    batch_rows,
    spans,
)
from vstore.formats.json_values import from_json, to_json

_VECTORS: Final = "train"
_QUERIES: Final = "test"
_SETTINGS_KEY: Final = "vstore"
_DISTANCES: Final = {"euclidean": "euclidean", "cosine": "angular", "dot": "dot"}


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        with h5py.File(path) as file:
            yield file
    except InvalidInputError:
        raise
    except (RuntimeError, KeyError, TypeError, ValueError) as error:  # As h5py reports damage.
        raise InvalidInputError(f"the file is damaged: {error}") from None


def read_hdf5(path: Path, choices: Choices) -> Source:
    with _reading(path) as file:
        saved, distance = file.attrs.get(_SETTINGS_KEY), file.attrs.get("distance")
    if isinstance(distance, bytes):
        distance = distance.decode(errors="replace")
    # Another distance is passed on as it is, and refused unless the caller names a metric.
    metric = next((ours for ours, theirs in _DISTANCES.items() if theirs == distance), distance)
    return Source(_batches(path, choices), Settings.decode(saved) if saved else Settings(metric))


def write_hdf5(path: Path, contents: Contents) -> None:
    rows, settings, text = contents.rows, contents.settings, h5py.string_dtype()
    with h5py.File(path, "w") as file:
        file.attrs.update(
            {
                "type": "dense",
                "distance": _DISTANCES[settings.metric or "euclidean"],
                "dimension": contents.dim,
                "point_type": "float",
                _SETTINGS_KEY: settings.encode(),
            }
        )
        vectors = file.create_dataset(_VECTORS, (rows, contents.dim), settings.dtype)
        ids = file.create_dataset("ids", (rows,), text if contents.text_ids else "i8")
        metadata = file.create_dataset("metadata", (rows,), text)
        done = 0
        for page in contents.pages() if rows else ():
            if isinstance(page.id_buffers, tuple) and b"\0" in page.id_buffers[0]:
                raise InvalidInputError("HDF5 cannot hold an id with a NUL character")
            span = slice(done, done := done + len(page.vectors))
            vectors[span], ids[span] = page.vectors, page.ids
            metadata[span] = list(map(to_json, page.metadata))


def _batches(path: Path, choices: Choices) -> Generator[Batch, None, None]:
    with _reading(path) as file:
        datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
        name = choices.vector_column or _find_vectors(datasets, choices.queries)
        vectors = _dataset(datasets, str(name), 2)
        rows, dim = vectors.shape
        is_export = _SETTINGS_KEY in file.attrs
        has_ids = "ids" in datasets and name != _QUERIES
        id_name = choices.id_column or ("ids" if has_ids else None)
        ids = None if id_name is None else _dataset(datasets, id_name, 1, rows)
        metadata = _dataset(datasets, "metadata", 1, rows) if is_export else None
        for span in spans(rows, min(batch_rows(dim), MAX_DICTS) if is_export else batch_rows(dim)):
            try:
                batch = Batch(
                    vectors[span],
                    None if ids is None else ids[span],
                    None if metadata is None else list(map(from_json, metadata[span])),
                    progress=(span.stop, rows),
                )
            except ValueError as error:
                raise InvalidInputError(f"an id or metadata cannot be read: {error}") from None
            yield batch


def _find_vectors(datasets: dict[str, Any], queries: bool) -> str:
    if queries and _QUERIES in datasets:
        return _QUERIES
    matrices = [name for name, dataset in datasets.items() if dataset.ndim == 2]
    return matrices[0] if len(matrices) == 1 and _VECTORS not in datasets else _VECTORS


def _dataset(datasets: dict[str, Any], name: str, axes: int, rows: int | None = None) -> Any:
    if name not in datasets:
        raise InvalidInputError(
            f"expected a dataset named {name!r}; got {', '.join(datasets) or 'none'}. "
            "Choose with vector_column (--vector-column) and id_column (--id-column)"
        )
    dataset = datasets[name]
    if dataset.ndim != axes or rows not in (None, dataset.shape[0]):
        expected = "(rows, dim)" if rows is None else f"({rows},)"
        raise InvalidInputError(f"expected the shape {expected} in {name!r}; got {dataset.shape}")
    return dataset.asstr("utf-8") if h5py.check_string_dtype(dataset.dtype) else dataset
