"""One beam search, one pruning rule, and the builder that uses them."""
