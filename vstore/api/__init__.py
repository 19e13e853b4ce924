"""The parts of the public face: input checks, the read and write calls, and search results."""
