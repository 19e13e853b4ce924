"""k-means: one Lloyd loop, and several ways of finding each point's centroid."""

from vstore.clustering.lloyd import IterationStats
from vstore.clustering.methods import QGKMeans, RaBitQKMeans, SuperKMeans
from vstore.clustering.model import FinalAssignmentMode, KMeans

__all__ = [
    "FinalAssignmentMode",
    "IterationStats",
    "KMeans",
    "QGKMeans",
    "RaBitQKMeans",
    "SuperKMeans",
]
