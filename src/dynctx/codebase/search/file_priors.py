"""Facts about a file that affect its rank whatever the query is."""

import re
from typing import NamedTuple

from dynctx.codebase.search.tokenize import terms
from dynctx.codebase.symbols.languages import is_code
from dynctx.codebase.symbols.modules import module_name
from dynctx.workspace.file_kinds import is_aside, is_prose, is_test

_TYPES_ALONE = re.compile(r"(?:^|/)(?:types?\.ts|package-info\.java)$|\.pb\.go$|_pb2\.py$")


class Traits(NamedTuple):
    """What a file's path says about it."""

    test: bool
    main: bool
    """Whether it is the product's own code."""
    module: str
    whole: str
    """The term for its whole module name."""
    priors: tuple[float, ...]
    """The signals `not_test`, `not_prose`, `not_data`, `not_aside`, `main_code` and `not_types`, in that order."""


def traits_of(path: str) -> Traits:
    """Return the traits of the file at `path`."""
    module = module_name(path)
    whole = terms(module).partition(" ")[0]
    test = is_test(path)
    prose = is_prose(path)
    data = not prose and not is_code(path)
    aside = is_aside(path)
    main = not (test or prose or data or aside)
    priors = (not test, not prose, not data, not aside, main, not _TYPES_ALONE.search(path))
    return Traits(test, main, module, whole, priors)
