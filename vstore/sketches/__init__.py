"""Sketches: a vector as its side of, or its distance from, each of a model's hyperplanes."""

from vstore.sketches.codes import QuantSketch, bitsketch, hamming
from vstore.sketches.models import Model, gaussian, hadamard, hyperplanes, pca, qr

__all__ = [
    "Model",
    "QuantSketch",
    "bitsketch",
    "gaussian",
    "hadamard",
    "hamming",
    "hyperplanes",
    "pca",
    "qr",
]
