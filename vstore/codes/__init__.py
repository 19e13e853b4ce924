"""Compact codes of vectors, and the searches that run on them."""
