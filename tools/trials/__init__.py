"""Trials of durability. The tests run a few of each, and tools/soak.py runs many.

A trial yields one outcome for each attempt: None, or what went wrong.
"""
