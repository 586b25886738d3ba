"""A coding-agent harness built on dynamic context discovery.

The public surface is what this module exports, and `dynctx.events`. Names are imported on first use,
so that the command line starts without loading a provider SDK.
"""

TYPE_CHECKING = False  # Type checkers take this as true. Importing `typing` would slow `dynctx grep` by a fifth.
if TYPE_CHECKING:
    from dynctx.codebase.api import Codebase, Match
    from dynctx.codebase.search.hits import Hit
    from dynctx.codebase.symbols.places import Place
    from dynctx.errors import DynctxError
    from dynctx.events import Result, Usage
    from dynctx.harness.harness import Harness
    from dynctx.integrations.pydantic_ai.capability import DynamicContext
    from dynctx.policy.actions import Action
    from dynctx.strategies.base import Strategy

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

_MODULES = {
    "Action": "policy.actions",
    "Codebase": "codebase.api",
    "Match": "codebase.api",
    "DynamicContext": "integrations.pydantic_ai.capability",
    "DynctxError": "errors",
    "Harness": "harness.harness",
    "Hit": "codebase.search.hits",
    "Place": "codebase.symbols.places",
    "Result": "events",
    "Strategy": "strategies.base",
    "Usage": "events",
}


def __getattr__(name: str) -> object:
    """Import a public name on its first use."""
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module 'dynctx' has no attribute {name!r}")
    return getattr(import_module(f"dynctx.{_MODULES[name]}"), name)
