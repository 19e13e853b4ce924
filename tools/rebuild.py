"""Builds an index again with its saved settings, the same as `vstore rebuild`."""

from vstore.cli.indexes import rebuild

if __name__ == "__main__":
    rebuild()
