"""Turns failures into one line and an exit status, and shows the library's warnings."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from vstore.cli.interrupts import INTERRUPTED_MESSAGE, INTERRUPTED_STATUS
from vstore.display import printable
from vstore.errors import VStoreError


@contextmanager
def _failures_as_messages() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly when the reader of a pipe has gone
    except (VStoreError, OSError, MemoryError) as error:
        message = str(error).replace("; pass dim to create one", "; `vstore import` creates one")
        raise click.ClickException(printable(message or "out of memory")) from error
    except KeyboardInterrupt:
        click.echo(INTERRUPTED_MESSAGE, err=True)
        raise click.exceptions.Exit(INTERRUPTED_STATUS) from None


def _show_warning(message: object, *_: object, **__: object) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _show_warning(record.getMessage())


class Command(click.Command):
    """Handles its own failures, so it behaves the same when a script runs it alone."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a stored character.
            sys.stdout.reconfigure(errors="backslashreplace")
        logger, handler = logging.getLogger("vstore"), _Warnings(logging.WARNING)
        logger.addHandler(handler)
        try:
            with _failures_as_messages(), warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        finally:
            logger.removeHandler(handler)
