"""Adapters for other frameworks, on the public API. Each needs its own extra."""
