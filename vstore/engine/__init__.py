"""Snapshots, writes and search planning, on checked input."""
