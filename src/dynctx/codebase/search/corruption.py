"""The index is a cache, so any damage to it is met by building it anew."""

import functools
import sqlite3
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from dynctx.errors import DynctxError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Damaged(Exception):
    pass


class Cleared(DynctxError):
    """The index was found damaged in the middle of a question, and has been deleted."""


DAMAGE = (Damaged, sqlite3.DatabaseError)


def again_if_cleared(ask: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    @functools.wraps(ask)
    def asking(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        try:
            return ask(*arguments, **options)
        except Cleared:
            return ask(*arguments, **options)

    return asking
