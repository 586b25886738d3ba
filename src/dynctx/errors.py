"""The one exception that callers need to know."""

from collections.abc import Iterator
from contextlib import contextmanager


class DynctxError(Exception):
    """Something the user or the model can mend. The message says what happened and what to do."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wrap imports that need the optional extra `name`, so that a missing one says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DynctxError(f"This needs the extra `{name}`. In dynctx's folder: uv tool install '.[{name}]'") from error
