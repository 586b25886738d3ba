"""Lists the built-in strategies, and chooses between each and its control."""

from collections.abc import Sequence

from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.strategies.base import Strategy
from dynctx.strategies.explore import Explore
from dynctx.strategies.fold import Fold
from dynctx.strategies.history import History
from dynctx.strategies.mcp import Mcp
from dynctx.strategies.outputs import Outputs
from dynctx.strategies.search import Search
from dynctx.strategies.skills import Skills
from dynctx.strategies.symbols import Symbols
from dynctx.strategies.terminals import Terminals
from dynctx.strategies.warm import Warm

# Those that shorten the conversation come last, to see the others' news, and a fold may spare a summary.
BUILT_IN: tuple[type[Strategy], ...] = (Outputs, Terminals, Skills, Mcp, Search, Symbols, Explore, Fold, History, Warm)


def choose(settings: Settings, extra: Sequence[Strategy]) -> tuple[list[Strategy], dict[str, bool]]:
    """Return the strategies and controls that a session runs with, and for each name whether it is on."""
    # A caller may have given this name to a strategy of their own before it was one of ours.
    replaces_warm = any(strategy.name == Warm.name for strategy in extra)
    offered = [*extra, *(kind() for kind in BUILT_IN if not (kind is Warm and replaces_warm))]
    names = [strategy.name for strategy in offered]
    if len(set(names)) < len(names):
        raise DynctxError(f"Each strategy needs a name of its own, and these are {', '.join(names)}.")
    without = {name.lower() for name in settings.without}
    if unknown := without - {name.lower() for name in names}:
        raise DynctxError(f"There is no strategy {next(iter(unknown))!r}. The strategies are {', '.join(names)}.")
    is_on = {name: not settings.static and name.lower() not in without for name in names}
    chosen = (strategy if is_on[strategy.name] else strategy.control() for strategy in offered)
    return [strategy for strategy in chosen if strategy], is_on
