"""Facts about a file that affect its rank whatever the query is."""

import math
from typing import NamedTuple

from dynctx.codebase.search.tokenize import terms
from dynctx.codebase.symbols.languages import is_code
from dynctx.codebase.symbols.modules import module_name
from dynctx.workspace.file_kinds import is_aside, is_prose, is_test

_SIZE_SCALE = 5
"""This brings the logarithm of a file's size in kilobytes to about 0 to 1."""


class Traits(NamedTuple):
    """What a file's path and size say about it."""

    test: bool
    main: bool
    """Whether it is the product's own code."""
    module: str
    whole: str
    """The term for its whole module name."""
    parts: frozenset[str]
    """The terms for the parts of that name."""
    priors: tuple[float, ...]
    """The signals `not_test`, `not_prose`, `not_data`, `not_aside` and `size`, in that order."""


def traits_of(path: str, size: int) -> Traits:
    """Return the traits of the file at `path`, which has `size` characters."""
    module = module_name(path)
    whole, *parts = terms(module).split() or [""]
    test = is_test(path)
    prose = is_prose(path)
    data = not prose and not is_code(path)
    aside = is_aside(path)
    main = not (test or prose or data or aside)
    priors = (not test, not prose, not data, not aside, math.log1p(size / 1000) / _SIZE_SCALE)
    return Traits(test, main, module, whole, frozenset(parts or [whole]), priors)
