"""Measures every figure of docs/benchmarks.md in one run. Needs the `bench` and `dev` extras."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import click

import vstore
from bench.corpus import DATA_ROOT

_CORPORA = ("fashion", "glosses", "photo-sift", "clustered-1024")
_ADVISED_SHAPES = ((100_000, 128), (1_000_000, 128), (1_000_000, 384), (1_000_000, 768))
_ADVISED_KINDS = ("flat", "ivf_flat", "ivf_pq", "ivf_rabitq", "qgraph")
_LANCE_INDEXES = (("IVF_SQ", 250), ("IVF_PQ", 250), ("IVF_RQ, 5 bits", 1000))
_HIERARCHICAL = "super-hier-rough super-hier-8 peer-super-hier-rabitq peer-super-hier"
_FLAT = "super peer-super rabitq peer-rabitq qg peer-qg"
# These hold BLAS to an old kernel, which would slow the peers.
_BLAS_LIMITS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def _steps() -> Iterator[tuple[str, str]]:
    """Names and shell commands. $OUT is the stem of a step's files, and $WORK an empty folder."""
    contests = {
        "fashion": "",
        "glosses": "",
        "gpt2-tokens": "qgraph",
        "photo-sift": "--skip faiss-hnsw",
        "clustered-1024": "qgraph --skip rabitq-ivf",
    }
    yield "warmup", "python -m vstore warmup"
    for corpus, kinds in contests.items():
        yield f"compare-{corpus}", f'python tools/compare.py {corpus} {kinds} --json "$OUT.json"'
    yield "survey", 'python tools/survey.py --minutes 17.5 --keep "$OUT.jsonl"'
    yield "overheads", "python tools/overheads.py photo-sift qgraph"
    yield "growth", "python tools/growth.py photo-sift qgraph"
    for corpus in _CORPORA:
        options = "--queries 10000 --rival cagra --rival ivf_rabitq"
        yield f"calibration-{corpus}", f"python tools/calibration.py {corpus} {options}"
    for corpus, peers in (("glosses", "zvec lancedb"), ("photo-sift", "zvec")):
        command = f'python tools/compare_filters.py {corpus} {peers} --folder "$WORK"'
        yield f"filters-{corpus}", command
    yield "text", "python tools/compare_text.py"
    for part in ("files photo-sift", "langchain glosses", "commands"):
        yield part.split()[0], f"python tools/interchange.py {part}"
    yield "freshness-glosses", "python tools/freshness.py glosses"
    yield "freshness-photo-sift", "python tools/freshness.py photo-sift changes growth"
    yield "recall", f'python tools/recall.py "{DATA_ROOT / "photo-sift"}"'
    yield from _clustering_steps()
    yield from _scale_steps()
    for rows, dim in _ADVISED_SHAPES:
        kinds = " ".join(f"--index {kind}" for kind in _ADVISED_KINDS)
        yield (
            f"advice-{rows}x{dim}",
            f'python tools/advice.py corpus "$WORK" {rows} {dim} && python -m vstore advise "$WORK"'
            f" --sample {rows} {kinds} --json | python tools/advice.py table -",
        )
    yield "compare-lists", 'python tools/compare.py clustered-1024 ivf_rabitq --json "$OUT.json"'
    yield "faiss-kmeans", "python tools/kmeans.py clustered-1024 super-hier-8 peer-faiss"


def _clustering_steps() -> Iterator[tuple[str, str]]:
    yield "kmeans-glosses", "python tools/kmeans.py glosses --memory"
    for corpus in _CORPORA[2:]:
        yield f"kmeans-{corpus}", f"python tools/kmeans.py {corpus} {_HIERARCHICAL} {_FLAT}"
    sizes = " ".join(f"--rows {rows}" for rows in (50_000, 125_000, 250_000, 500_000))
    yield "kmeans-growth", f"python tools/kmeans.py clustered-1024 super-hier-8 {sizes}"
    yield "bootstrap", "python tools/sketches.py bootstrap glosses float default '{}'"


def _scale_steps() -> Iterator[tuple[str, str]]:
    kinds = "--index ivf_rabitq --index ivf_pq --compact"
    yield "scale", f'python tools/scale.py growth 1000000 10000000 --folder "$WORK" {kinds}'
    lance = " ".join(f'--lance "{kind}" {lists}' for kind, lists in _LANCE_INDEXES)
    yield "cold", f'python tools/scale.py cold photo-sift --folder "$WORK" --rounds 5 {lance}'
    yield "sharding", "python tools/isolated.py python tools/sharding.py glosses photo-sift"


def _run(command: str, stem: Path) -> bool:
    environment = {name: value for name, value in os.environ.items() if name not in _BLAS_LIMITS}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as work, stem.with_suffix(".log").open("w") as log:
        done = subprocess.run(
            command,
            shell=True,
            check=False,
            cwd=Path(__file__).parents[1],
            env=environment | {"PATH": path, "OUT": str(stem), "WORK": work},
            stdout=subprocess.PIPE,
            stderr=log,
        )
    stem.with_suffix(".failed" if done.returncode else ".md").write_bytes(done.stdout)
    # Otherwise the next step would be timed while this one's files are written out.
    os.sync()
    return not done.returncode


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, resolve_path=True))
@click.argument("patterns", metavar="[STEP]...", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="Print each step's command, and run none.")
def measure(folder: Path, patterns: Sequence[str], only_list: bool) -> None:
    """Write each step's tables to FOLDER/STEP.md, unless they are there. STEP takes wildcards.

    Make the corpora first, with tools/make_corpus.py. Run nothing else meanwhile.
    """
    steps = [step for step in _steps() if any(fnmatchcase(step[0], p) for p in patterns or ["*"])]
    if only_list or not steps:
        click.echo("\n".join(f"{name}: {command}" for name, command in steps or _steps()))
        sys.exit(0 if steps else 2)
    folder.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(Path(vstore.__file__).parent, quiet=1)  # As installing would.
    failed = []
    for name, command in steps:
        if not (folder / f"{name}.md").exists():
            start = time.monotonic()
            if not _run(command, folder / name):
                failed.append(name)
            click.echo(f"{name}: {time.monotonic() - start:.0f} s")
    if failed:
        raise click.ClickException(f"{', '.join(failed)} failed; see their logs in {folder}")


if __name__ == "__main__":
    measure()
