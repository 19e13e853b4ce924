"""The arguments that several commands share."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from vstore.errors import InvalidInputError
from vstore.formats.json_values import from_json, require_sound_tag

# The library reports on paths, so that a bad one is a data error and not a usage error.
ANY_PATH = click.Path(path_type=Path, readable=False)


def parse_object(_ctx: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        json.loads(text, object_pairs_hook=_checked)
        value = from_json(text)
    except InvalidInputError as error:
        raise click.BadParameter(str(error)) from error
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"expected JSON, with double quotes: {error}") from error
    if not isinstance(value, dict):
        raise click.BadParameter('expected a JSON object, such as {"year": 2020}')
    return value


def _checked(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON keeps only the last of a repeated key, so a filter would lose a condition."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InvalidInputError(
                f"the key {key!r} stands {count} times in one object; "
                'give it once, as in {"year": {"$gt": 2000, "$lt": 2010}}'
            )
    require_sound_tag(items := dict(pairs))
    return items


store_argument = click.argument("path", metavar="STORE", type=ANY_PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="Default: every core."
)
device_option = click.option(
    "--device", default="cpu", show_default=True, metavar="D", help="Or a GPU: cuda, cuda:N."
)
where_option = click.option(
    "--where", callback=parse_object, metavar="JSON", help="A filter, such as '{\"year\": 2020}'."
)
_ROUTE_OPTIONS = (
    click.option("-k", "--k", default=10, show_default=True, metavar="N", help="Hits a query."),
    where_option,
    click.option("--recall", type=float, metavar="R", help="The recall to search at."),
    click.option("--effort", type=int, metavar="N", help="Lists probed, or the beam width."),
    click.option("--using", default="default", metavar="NAME", help="The index to search."),
)


def route_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options that say how to search."""
    for option in reversed(_ROUTE_OPTIONS):
        command = option(command)
    return command
