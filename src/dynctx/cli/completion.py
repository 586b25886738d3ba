"""These functions give the shell's completions for arguments that are not a fixed choice."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

import click


def _completer(words: Callable[[], Iterable[str]]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Turn a function that lists words into a click callback that offers those that start as typed."""
    return lambda _context, _parameter, typed: [word for word in words() if word.startswith(typed)]


@_completer
def session_ids() -> Iterable[str]:
    from dynctx.store.sessions import list_sessions

    return (folder.id for folder in list_sessions(Path.cwd()))


@_completer
def strategy_names() -> Iterable[str]:
    from dynctx.strategies.registry import BUILT_IN

    return (kind.name for kind in BUILT_IN)


@_completer
def symbol_kinds() -> Iterable[str]:
    from dynctx.codebase.indexes import SymbolQuestion

    return get_args(SymbolQuestion)


@_completer
def index_names() -> Iterable[str]:
    return ("grep", "search", "symbols")
