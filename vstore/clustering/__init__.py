"""k-means: one Lloyd loop, and several ways of finding each point's centroid."""
