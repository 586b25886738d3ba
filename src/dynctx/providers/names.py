"""Finds the model that a short name, such as `opus`, stands for."""

import re
from collections.abc import Iterable

from pydantic_ai.models import known_model_names

from dynctx.providers.table import ROUTES

_DATE = re.compile(r"-?20\d\d-?\d\d-?\d\d")


def newest_model(word: str, providers: Iterable[str]) -> str | None:
    """Return the highest version of the models with `word` in their names, at the first provider that has any."""
    known = [name.replace("google:", "gemini:") for name in known_model_names()]
    wanted = re.compile(rf"(?<![a-z\d]){re.escape(word.lower())}(?![a-z\d])")
    for provider in providers:
        own = [name for name in known if name.startswith(f"{provider}:")]
        if provider == "openrouter":  # It writes Claude's versions with a dot.
            claudes = (
                name.partition(":")[2] for name in known if name.startswith("anthropic:") and not _DATE.search(name)
            )
            own += [f"openrouter:anthropic/{_dotted(name)}" for name in claudes]
        if f"{provider}:{word}" in own:
            return f"{provider}:{word}"
        if matching := [name for name in own if wanted.search(name.partition(":")[2])]:
            return max(matching, key=_newness)
    return None


def providers_with_keys() -> list[str]:
    return [name for name, route in ROUTES.items() if route.default_model and route.key()]


def _dotted(name: str) -> str:
    return re.sub(r"(?<=\d)-(?=\d)", ".", name)


def _newness(name: str) -> tuple[list[int], int]:
    """Order by version, and then prefer the plainest name, which has no date."""
    version = re.search(r"\d+([.-]\d(?!\d))?", _DATE.sub("", name.partition(":")[2]))
    numbers = [int(number) for number in re.findall(r"\d+", version[0])] if version else []
    return numbers, -len(name)
