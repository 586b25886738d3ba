"""What a file is for, as far as its path tells."""

import re

_TEST = re.compile(
    r"(?:^|/)(?:(?i:tests?|testing|testsuite|testdata|selftests|specs?|e2e|fixtures)|__tests__|__mocks__|[^/]+\.Tests?)/"
    r"|(?:^|/)(?:test_[^/]*|conftest\.py|tests?\.\w+)$"
    r"|(?:[._-](?:tests?|spec)|[a-z0-9]Tests?)\.\w+$"
)
_PROSE = re.compile(r"(?i)\.(?:md|mdx|rst|txt|adoc|po)$|(?:^|/)(?:readme|changelog|changes|license|news)[^/.]*$")
_ASIDE = re.compile(
    r"(?i)(?:^|/)(?:examples?|samples?|demos?|docs?|benchmarks?|vendor(?:ed)?|third[_-]?party|dist|build|generated|legacy)/"
    r"|\.(?:d\.[cm]?ts|pyi)$"
)


def is_aside(path: str) -> bool:
    """Return whether the file is not the product's own source: an example, a copy, build output or a declaration."""
    return bool(_ASIDE.search(path))


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_prose(path: str) -> bool:
    """Return whether the file is documentation or other plain text."""
    return bool(_PROSE.search(path))
