"""Searches and build steps on a CUDA GPU. Arrays in, arrays out; `docs/gpu.md` has the design."""
