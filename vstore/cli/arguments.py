"""The arguments that several commands share."""

from pathlib import Path

import click

# The library reports on paths, so that a bad one is a data error and not a usage error.
ANY_PATH = click.Path(path_type=Path, readable=False)

store_argument = click.argument("path", metavar="STORE", type=ANY_PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
