"""This module offers completions for the text before the cursor: commands, their arguments, skills and files."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from dynctx.errors import DynctxError
from dynctx.session.session import Session
from dynctx.tui.commands.registry import COMMANDS
from dynctx.tui.fuzzy import fuzzy
from dynctx.tui.ports import SessionHandle
from dynctx.tui.widgets.prompt import Completion

_COMMAND = re.compile(r"/([\w:.-]*)(?: (\S*))?")
_MENTION = re.compile(r"(?<![^\s(])@([^\s\"]*)\Z")
_MOST_OFFERED = 50
_FRESH_SECONDS = 3.0


class Completer:
    """Fills the prompt's completion menu."""

    def __init__(self, session: SessionHandle) -> None:
        self._session = session
        self._files: _FileCompleter | None = None
        self._described: dict[str, str] = {}
        """The user's own commands and skills."""
        self._described_at = -_FRESH_SECONDS

    def use_files_of(self, session: Session) -> None:
        """Complete `@` mentions from this session's project from now on."""
        self._files = _FileCompleter(session)
        self._described_at = -_FRESH_SECONDS

    async def completions(self, before: str) -> list[Completion]:
        """Return what could complete `before`, the text up to the cursor."""
        offered = await self._command_completions(before)
        if not offered and self._files:
            offered = await self._files.completions(before)
        return offered

    async def _command_completions(self, before: str) -> list[Completion]:
        typed = _COMMAND.fullmatch(before)
        if not typed:
            return []
        name, argument = typed.groups()
        if argument is not None:
            return _argument_completions(name, argument)
        harness = self._session.harness
        if harness and time.monotonic() > self._described_at + _FRESH_SECONDS:
            with suppress(DynctxError, OSError):
                self._described = await asyncio.to_thread(harness.composer.descriptions)
                self._described_at = time.monotonic()
        return _name_completions(name, self._described)


def _name_completions(typed: str, skills: Mapping[str, str]) -> list[Completion]:
    """Return the commands and skills whose names contain `typed`. A command hides a skill of the same name."""
    descriptions = {name: command.help for name, command in COMMANDS.items()}
    for name, description in skills.items():
        descriptions.setdefault(name, description)
    names = [name for name in descriptions if typed.lower() in name.lower()]
    names.sort(key=lambda name: (name != typed, not name.startswith(typed)))
    return [
        Completion(f"/{typed}", f"/{name}", descriptions[name], sends=name in COMMANDS or name == typed)
        for name in names
    ]


def _argument_completions(name: str, typed: str) -> list[Completion]:
    choices = COMMANDS[name].choices() if name in COMMANDS else {}
    fitting = [choice for choice in choices if typed.lower() in choice.lower()]
    fitting.sort(key=lambda choice: choice != typed)
    return [Completion(typed, choice, choices[choice], sends=True) for choice in fitting]


class _FileCompleter:
    """Completes an `@` mention with the project's files, leaving out those that policy hides."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._paths: list[str] = []
        self._listed_at = -_FRESH_SECONDS

    async def completions(self, before: str) -> list[Completion]:
        if not (mention := _MENTION.search(before[-500:])):
            return []
        names = await asyncio.to_thread(self._matching, mention[1])
        return [
            Completion(mention[0], f'@"{name}"' if " " in name else f"@{name}", sends=name == mention[1])
            for name in names
        ]

    def _matching(self, typed: str) -> list[str]:
        if time.monotonic() > self._listed_at + _FRESH_SECONDS:
            with suppress(DynctxError, OSError):
                self._paths = self._session.project.indexes.paths()
                self._listed_at = time.monotonic()
        conceals = self._session.policy.concealer()
        return [name for name in fuzzy(typed, self._paths, _MOST_OFFERED) if not conceals(self._session.root / name)]
