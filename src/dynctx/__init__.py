"""A coding-agent harness built on dynamic context discovery.

The public surface is what this module exports, and `dynctx.events`. Names are imported on first use,
so that the command line starts without loading a provider SDK.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dynctx.agent.guest import DynamicContext
    from dynctx.agent.harness import Harness
    from dynctx.codebase import Codebase, Match
    from dynctx.errors import DynctxError
    from dynctx.events import Result, Usage
    from dynctx.policy.actions import Action
    from dynctx.search.hits import Hit
    from dynctx.strategies.base import Strategy
    from dynctx.symbols.graph import Place

__all__ = [
    "Action",
    "Codebase",
    "DynamicContext",
    "DynctxError",
    "Harness",
    "Hit",
    "Match",
    "Place",
    "Result",
    "Strategy",
    "Usage",
]

_HOMES = {
    "Action": "policy.actions",
    "Codebase": "codebase",
    "Match": "codebase",
    "DynamicContext": "agent.guest",
    "DynctxError": "errors",
    "Harness": "agent.harness",
    "Hit": "search.hits",
    "Place": "symbols.graph",
    "Result": "events",
    "Strategy": "strategies.base",
    "Usage": "events",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'dynctx' has no attribute {name!r}")
    return getattr(import_module(f"dynctx.{_HOMES[name]}"), name)
