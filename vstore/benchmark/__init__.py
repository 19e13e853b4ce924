"""The fixed benchmark behind `vstore recall`: five indexes, one corpus, the same work."""
