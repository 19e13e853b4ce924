"""Runs the command line as `python -m vstore.cli`."""

from vstore.cli import main

main(prog_name="vstore")
