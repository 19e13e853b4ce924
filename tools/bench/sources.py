"""Where the rows of each corpus come from. Heavy libraries are imported only where needed.

| corpus | source |
| --- | --- |
| photo-sift | the wallpaper photographs of MATE, KDE Plasma, Lomiri and UKUI, by their authors |
| fashion | Fashion-MNIST, by Zalando Research |
| glosses | WordNet 3.0, by Princeton University, embedded with all-MiniLM-L6-v2 |
| gpt2-tokens | the token embeddings of GPT-2, by OpenAI |
| clustered-1024 | generated |

Each Debian package carries its credits and licence in usr/share/doc/*/copyright.
"""

import gzip
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np

from bench.corpus import DATA_ROOT

PHOTO_PACKAGES = (
    "mate-backgrounds",
    "plasma-workspace-wallpapers",
    "lomiri-wallpapers-16.04",
    "lomiri-wallpapers-20.04",
    "ukui-wallpapers",
)
BaseAndQueries = tuple[np.ndarray, np.ndarray]


def unpack(package: str) -> Path:
    """Downloads a Debian package and extracts it, without installing it."""
    folder = DATA_ROOT / ".debs" / package
    if not (folder / "usr").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", next(folder.glob("*.deb")), folder], check=True)
    return folder


def photo_descriptors() -> Iterator[np.ndarray]:
    """SIFT descriptors of each distinct photo, at the largest size shipped."""
    import cv2

    largest: dict[str, Path] = {}
    for package in PHOTO_PACKAGES:
        for path in sorted(unpack(package).rglob("*.jpg")):
            if path.is_symlink() or "screenshot" in path.name:
                continue
            photo = str(path).split("/contents/")[0].split("_3840")[0].split("_5640")[0]
            if photo not in largest or path.stat().st_size > largest[photo].stat().st_size:
                largest[photo] = path
    sift = cv2.SIFT_create(nfeatures=60_000, contrastThreshold=0.008)
    for path in largest.values():
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        scale = min(1.0, 3200 / max(image.shape))
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        descriptors = sift.detectAndCompute(image, None)[1]
        if descriptors is not None:
            yield descriptors


def photo_sift() -> BaseAndQueries:
    """1,000,000 x 128 real SIFT descriptors. SIFT1M's shape and file names, not its data."""
    rows = np.concatenate(list(photo_descriptors()))
    if len(rows) < 1_010_000:
        raise click.ClickException(f"expected 1,010,000 descriptors; got {len(rows):,}")
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[:1_000_000], rows[1_000_000:1_010_000]


def fashion() -> BaseAndQueries:
    """60,000 x 784: Zalando's Fashion-MNIST, split as ann-benchmarks splits it."""
    folder = unpack("dataset-fashion-mnist") / "usr/share/datasets/fashion-mnist"

    def images(split: str) -> np.ndarray:
        raw = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 784).astype(np.float32)

    return images("train"), images("t10k")


def embed(texts: list[str]) -> np.ndarray:
    """Unit-length all-MiniLM-L6-v2 embeddings of the first 32 tokens of each text."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(32)
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    lengths = np.array([len(ids) for ids in tokens])
    out = np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):  # equal lengths need no padding
        same = np.flatnonzero(lengths == length)
        for batch in np.array_split(same, len(same) // 64 + 1):
            ids = np.array([tokens[i] for i in batch])
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            out[batch] = session.run(None, feed)[0].mean(axis=1)
    return out / np.linalg.norm(out, axis=1, keepdims=True)


def gloss_texts() -> list[str]:
    """115,000 definitions from Princeton WordNet 3.0, shuffled."""
    folder = unpack("wordnet-base") / "usr/share/wordnet"
    texts = [
        line.split("|", 1)[1].split(";")[0].strip()
        for part in ("noun", "verb", "adj", "adv")
        for line in (folder / f"data.{part}").read_text().splitlines()
        if "|" in line and not line.startswith(" ")
    ]
    return [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[:115_000]]


def glosses() -> BaseAndQueries:
    """110,000 x 384 text embeddings of Princeton WordNet 3.0 definitions; 5,000 queries."""
    rows = embed(gloss_texts())
    return rows[:110_000], rows[110_000:]


def gpt2_tokens() -> BaseAndQueries:
    """49,257 x 768, of unequal lengths and crowded around hubs; 1,000 more are the queries."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("openai-community/gpt2", "model.safetensors"), "np") as model:
        rows = np.random.default_rng(0).permutation(model.get_tensor("wte.weight"))
    return rows[1000:], rows[:1000]


def clustered_1024() -> BaseAndQueries:
    """500,000 x 1024, synthetic: unit vectors around 4,096 centres, with a decaying spectrum."""
    rng = np.random.default_rng(0)
    spectrum = (np.arange(1, 1025) ** -0.5).astype(np.float32)
    rotation = np.linalg.qr(rng.standard_normal((1024, 1024)))[0].astype(np.float32)
    centres = rng.standard_normal((4096, 1024), np.float32)
    rows = np.empty((502_000, 1024), np.float32)
    for block in np.array_split(rows, 50):
        noise = rng.standard_normal(block.shape, np.float32)
        near_centres = centres[rng.integers(4096, size=len(block))] + 1.5 * noise
        block[:] = (near_centres * spectrum) @ rotation
        block[:] /= np.linalg.norm(block, axis=1, keepdims=True)
    return rows[:500_000], rows[500_000:]


SOURCES: dict[str, Callable[[], BaseAndQueries]] = {
    "photo-sift": photo_sift,
    "fashion": fashion,
    "glosses": glosses,
    "gpt2-tokens": gpt2_tokens,
    "clustered-1024": clustered_1024,
}
