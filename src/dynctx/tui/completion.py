"""What to offer for the text before the cursor: commands, their arguments, skills and files."""

import asyncio
import heapq
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from dynctx.errors import DynctxError
from dynctx.session.session import Session
from dynctx.tui.widgets.prompt import Completion

_MENTION = re.compile(r"(?<![^\s(])@([^\s\"]*)\Z")
_MOST_OFFERED = 50
_FRESH_SECONDS = 3.0


def fuzzy(typed: str, names: Iterable[str], most: int) -> list[str]:
    """Those that hold its letters in order. A match in the last part of a path comes first, then a close one."""
    typed = typed.lower()
    letters = [re.escape(letter) for letter in typed[:100]]
    pattern = re.compile("".join([*letters[:1], *(f"[^{letter}]*+{letter}" for letter in letters[1:])]))

    def rank(name: str, span: int) -> tuple[object, ...]:
        last = name.rpartition("/")[2]
        return not last.startswith(typed), typed not in last, typed not in name, span, len(name)

    found = ((name, pattern.search(lower), lower) for name in names for lower in [name.lower()])
    ranked = ((rank(lower, 0 if typed in lower else len(match[0])), name) for name, match, lower in found if match)
    return [name for _, name in heapq.nsmallest(most, ranked)]


def command_completions(
    before: str, commands: Mapping[str, str], skills: Mapping[str, str], arguments: Mapping[str, Mapping[str, str]]
) -> list[Completion]:
    if not (typed := re.fullmatch(r"/([\w-]*)(?: (\S*))?", before)):
        return []
    name, argument = typed.groups()
    if argument is not None:
        choices = arguments.get(name, {})
        fitting = [each for each in choices if argument.lower() in each.lower()]
        return [
            Completion(argument, each, choices[each], True) for each in sorted(fitting, key=lambda c: c != argument)
        ]
    everything = {**commands, **{skill: text for skill, text in skills.items() if skill not in commands}}
    fitting = [each for each in everything if name.lower() in each.lower()]
    fitting.sort(key=lambda each: (each != name, not each.startswith(name)))
    return [Completion(before, f"/{each}", everything[each], each in commands or each == name) for each in fitting]


class Files:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._paths: list[str] = []
        self._listed = -_FRESH_SECONDS

    async def completions(self, before: str) -> list[Completion]:
        if not (mention := _MENTION.search(before[-500:])):
            return []
        names = await asyncio.to_thread(self._matching, mention[1])
        return [
            Completion(mention[0], f'@"{name}"' if " " in name else f"@{name}", sends=name == mention[1])
            for name in names
        ]

    def _matching(self, typed: str) -> list[str]:
        if time.monotonic() > self._listed + _FRESH_SECONDS:
            with suppress(DynctxError, OSError):
                self._paths, self._listed = self._session.project.indexes.paths(), time.monotonic()
        conceals = self._session.policy.concealer()
        return [name for name in fuzzy(typed, self._paths, _MOST_OFFERED) if not conceals(self._session.root / name)]
