"""The index kinds: arrays in, arrays out."""
