"""Vector instructions, exact distances, top-k and the thread pool."""
