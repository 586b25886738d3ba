"""What can be said of a file whatever the question."""

import math
from typing import NamedTuple

from dynctx.codebase.search.tokenize import terms
from dynctx.codebase.symbols.languages import is_code
from dynctx.codebase.symbols.modules import module_name
from dynctx.workspace.file_kinds import is_aside, is_prose, is_test


class Traits(NamedTuple):
    test: bool
    main: bool
    """It is the product's own code."""
    module: str
    whole: str
    """The term for its whole name."""
    parts: frozenset[str]
    priors: tuple[float, ...]
    """It is no test, no prose, no data and nothing on the side; and its size."""


def traits_of(path: str, size: int) -> Traits:
    module, prose = module_name(path), is_prose(path)
    whole, *parts = terms(module).split() or [""]
    kinds = is_test(path), prose, not prose and not is_code(path), is_aside(path)
    priors = (*(not each for each in kinds), math.log1p(size / 1000) / 5)
    return Traits(kinds[0], not any(kinds), module, whole, frozenset(parts or [whole]), priors)
