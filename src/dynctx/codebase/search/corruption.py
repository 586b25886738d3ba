"""Handling a damaged index. The index is a cache, so it is deleted and built again."""

import functools
import sqlite3
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from dynctx.errors import DynctxError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Damaged(Exception):
    """A part of the search index is missing or corrupt."""


class Cleared(DynctxError):
    """The index was found damaged in the middle of a question, and has been deleted."""


DAMAGE = (Damaged, sqlite3.DatabaseError)


def again_if_cleared(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a function so that it is called once more if it raises `Cleared`."""

    @functools.wraps(function)
    def wrapper(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        try:
            return function(*arguments, **options)
        except Cleared:
            return function(*arguments, **options)

    return wrapper
