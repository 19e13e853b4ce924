"""`vstore cluster`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import click
import numpy as np

from vstore.cli.arguments import ANY_PATH, json_option, threads_option
from vstore.cli.failures import Command
from vstore.cli.output import print_facts, progress_bars
from vstore.errors import InvalidInputError
from vstore.formats import naming, read_vectors
from vstore.formats.vecs import write_vecs
from vstore.storage.replacing import replacing
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.clustering import KMeans

_CLASSES: Final = ("KMeans", "SuperKMeans", "RaBitQKMeans", "QGKMeans")
_METHODS: Final = {name.lower(): name for name in _CLASSES}


@click.command(cls=Command)
@click.argument("data", type=ANY_PATH)
@click.argument("k", type=click.IntRange(min=1))
@click.argument("centroids", type=ANY_PATH)
@click.argument("labels", type=ANY_PATH)
@click.option(
    "--method",
    type=click.Choice(["auto", *_METHODS], case_sensitive=False),
    default="auto",
    help="Default: the fastest for K.",
)
@click.option("--spherical", is_flag=True, help="Keep centroids at length 1, as rows must be.")
@click.option("--iterations", type=click.IntRange(min=1), metavar="N", help="At most.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N")
@threads_option
@json_option
def cluster(
    data: Path, k: int, centroids: Path, labels: Path, as_json: bool, **options: Any
) -> None:
    """Cluster the vectors of a file around K centroids.

    CENTROIDS is written as .fvecs or .npy, and LABELS as .ivecs or .npy. Each row's label is the
    number of its exact nearest centroid.
    """
    _check_output(centroids, ".fvecs")
    _check_output(labels, ".ivecs")
    if len({path.resolve() for path in (data, centroids, labels)}) < 3:
        raise InvalidInputError("DATA, CENTROIDS and LABELS must be three different files")
    rows = read_vectors(data)
    model = _model(rows.shape[1], k, **options)
    with replacing(centroids) as centroid_draft, replacing(labels) as label_draft:
        with naming(data), progress_bars() as progress:
            model.train(rows, progress)
        _write(centroid_draft, model.centroids)
        _write(label_draft, model.assignments)
    facts = {
        "method": type(model).__name__,
        "rows": len(rows),
        "k": k,
        "iterations": len(model.obj),
        "objective": model.final_obj,
    }
    print_facts(facts, as_json)


def _check_output(path: Path, suffix: str) -> None:
    if path.suffix.lower() not in (suffix, ".npy") or path.is_dir():
        raise InvalidInputError(f"{path}: expected the name of a {suffix} or .npy file")


def _model(
    dim: int,
    k: int,
    method: str,
    spherical: bool,
    iterations: int | None,
    seed: int | None,
    threads: int | None,
) -> "KMeans":
    from vstore import clustering
    from vstore.clustering.hierarchy import FEWEST_CENTROIDS

    given = {"spherical": spherical, "niter": iterations, "seed": seed, "num_threads": threads}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if method == "auto":
        method, settings["hierarchical"] = "superkmeans", k >= FEWEST_CENTROIDS
    kind: type[KMeans] = getattr(clustering, _METHODS[method])
    return kind(dim, k, final_assignment="exact", **settings)


def _write(path: Path, values: Array) -> None:
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            np.save(file, values)
    else:
        write_vecs(path, values.reshape(len(values), -1))
