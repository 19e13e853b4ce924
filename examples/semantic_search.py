"""Searches a folder of text files by meaning and by keywords, with all-MiniLM-L6-v2.

    pip install onnxruntime tokenizers huggingface_hub
    python examples/semantic_search.py index notes.store ~/notes
    python examples/semantic_search.py search notes.store "how do backups work" --under ops/

`index` may run as often as you like: it embeds only the passages that have changed.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import click
import numpy as np

import vstore

MODEL = "Xenova/all-MiniLM-L6-v2"
DIM = 384
MAX_TOKENS = 256
SUFFIXES = {".txt", ".md", ".rst"}
PASSAGE_CHARACTERS = 600

Embed = Callable[[list[str]], np.ndarray]


@cache
def load_model():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer, onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embed(texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors."""
    vectors = np.empty((len(texts), DIM), np.float32)
    for row, text in enumerate(texts):
        tokenizer, session = load_model()
        ids = np.array([tokenizer.encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vectors[row] = session.run(None, feed)[0][0].mean(axis=0)
    return vectors


def passages(text: str) -> Iterator[tuple[int, str]]:
    """Each paragraph with its first line's number. A long one is cut between words."""
    words, size, first = [], 0, 0
    for number, line in enumerate([*text.splitlines(), ""], 1):
        for word in line.split() or [None]:
            if words and (word is None or size + len(word) > PASSAGE_CHARACTERS):
                yield first, " ".join(words)
                words, size = [], 0
            if word is not None:
                first = first if words else number
                words.append(word)
                size += len(word) + 1


def index_folder(store: vstore.Store, folder: Path, embed: Embed) -> Counter:
    """Brings the store in step with the folder, one file to a transaction."""
    counts = Counter(embedded=0, changed=0, unchanged=0, removed=0)
    known = {row.metadata["path"]: row.metadata for row in store.scan({"passage": 0})}
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() not in SUFFIXES or not file.is_file():
            continue
        path = file.relative_to(folder).as_posix()
        before = known.pop(path, {})
        try:
            path.encode()  # A name that is not UTF-8 can be no id.
            text = file.read_text("utf-8-sig")
            modified = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        except (OSError, UnicodeError) as error:
            click.echo(f"skipped {path!r}, which cannot be read as UTF-8: {error}", err=True)
            continue
        digest = hashlib.sha256(text.encode()).digest()
        if before.get("digest") == digest:
            counts["unchanged"] += 1
            if before["modified"] != modified:
                store.update(where={"path": path}, set={"modified": modified})
            continue
        shared = {"path": path, "modified": modified, "digest": digest}
        rows = [
            {**shared, "passage": number, "line": line, "text": passage}
            for number, (line, passage) in enumerate(passages(text))
        ]
        if rows or before:  # An empty file leaves no row to be known by.
            counts.update(changed=1, embedded=replace_file(store, path, rows, embed))
    counts["removed"] = len(known)
    store.delete(where={"path": {"$in": list(known)}})
    return counts


def replace_file(store: vstore.Store, path: str, rows: list[dict], embed: Embed) -> int:
    """Returns how many passages were new. The others keep their vectors."""
    vectors = {row.metadata["text"]: row.vector for row in store.scan({"path": path})}
    new = sorted({row["text"] for row in rows} - vectors.keys())
    vectors.update(zip(new, embed(new), strict=True))
    with store.transaction() as txn:
        txn.delete(where={"path": path})
        ids = [f"{path}#{row['passage']}" for row in rows]
        txn.add(ids, [vectors[row["text"]] for row in rows], rows)
    return len(new)


def find(
    store: vstore.Store, question: str, embed: Embed, k: int, under: str, since: datetime | None
) -> vstore.Hits:
    """The best passage of each of `k` files."""
    where = {"path": {"$prefix": under}}
    if since:
        where["modified"] = {"$gte": since.astimezone()}
    return store.search_hybrid(embed([question])[0], question, k, where=where, group_by="path")


@click.group(help=__doc__.splitlines()[0])
def main() -> None:
    pass


@main.command()
@click.argument("store_path", metavar="STORE")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def index(store_path: str, folder: Path) -> None:
    """Bring STORE in step with the .txt, .md and .rst files in FOLDER."""
    with vstore.open(store_path, dim=DIM, metric="cosine") as store:
        made_for = store.attrs.setdefault("source", [MODEL, str(folder.resolve())])
        if made_for != [MODEL, str(folder.resolve())]:
            raise click.ClickException(f"{store_path} holds {made_for[1]}, by {made_for[0]}")
        counts = index_folder(store, folder, embed)
        if counts["changed"]:
            store.build(recall=0.95)
    click.echo(
        "{changed} files changed, {unchanged} unchanged, {removed} removed; "
        "{embedded} passages embedded".format_map(counts)
    )


@main.command()
@click.argument("store_path", metavar="STORE")
@click.argument("question")
@click.option("-k", default=5, type=click.IntRange(1), help="How many files to show.")
@click.option("--under", default="", help="Only paths that start with this.")
@click.option("--since", type=click.DateTime(), help="Only files changed since then.")
def search(store_path: str, question: str, k: int, under: str, since: datetime | None) -> None:
    """Show the passages that best answer QUESTION."""
    with vstore.open(store_path, readonly=True) as store:
        for hit in find(store, question, embed, k, under, since):
            click.echo("{path}:{line}\n    {text:.200}".format_map(hit.metadata))


if __name__ == "__main__":
    try:
        main()
    except vstore.VStoreError as error:
        raise SystemExit(f"Error: {error}") from None
