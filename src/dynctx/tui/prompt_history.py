"""This module stores what was typed in a project, as JSON lines that each have a version."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from dynctx.config.paths import owner_only, private_folder, project_folder

_READ_BYTES = 4_000_000


@dataclass(frozen=True)
class Draft:
    """A message as the user typed it."""

    text: str
    pastes: dict[str, str] = field(default_factory=dict)
    """The long pastes, by the label that stands for each in the text."""

    def expanded(self) -> str:
        """Return the text with each paste in the place of its label."""
        text = self.text
        for label, paste in self.pastes.items():
            text = text.replace(label, paste)
        return text


class PromptHistory:
    """The project's earlier messages, which the up and down keys step through."""

    def __init__(self, root: Path) -> None:
        self._file = project_folder(root) / "prompts.jsonl"
        self._drafts: list[Draft] | None = None
        self._position = 0
        self._unsent = Draft("")

    def add(self, draft: Draft) -> None:
        """Save a message, unless it is empty or repeats the last, and go to the end of the history."""
        drafts = self._loaded()
        if draft.text.strip() and drafts[-1:] != [draft]:
            drafts.append(draft)
            with suppress(OSError):  # A full disk must not keep the message from being sent.
                private_folder(self._file.parent)
                with open(self._file, "a", opener=owner_only) as file:
                    file.write(f"{json.dumps({'version': 1, **asdict(draft)})}\n")
        self._position = len(drafts)

    def step(self, direction: int, current: Draft) -> Draft | None:
        """Return the message before or after, if there is one. What was being typed follows the latest."""
        drafts = self._loaded()
        if not 0 <= self._position + direction <= len(drafts):
            return None
        if self._position == len(drafts):
            self._unsent = current
        self._position += direction
        return drafts[self._position] if self._position < len(drafts) else self._unsent

    def matching(self, words: str, most: int) -> list[Draft]:
        """Return the messages that have all of these words, in any letter case, the latest first and each once."""
        wanted = words.lower().split()
        found: dict[str, Draft] = {}
        for draft in reversed(self._loaded()):
            if len(found) < most and all(word in draft.text.lower() for word in wanted):
                found.setdefault(draft.text, draft)
        return list(found.values())

    def _loaded(self) -> list[Draft]:
        """Return the messages, reading the end of the file on first use and skipping damaged lines."""
        if self._drafts is None:
            self._drafts = []
            with suppress(OSError), self._file.open("rb") as file:
                file.seek(max(0, self._file.stat().st_size - _READ_BYTES))
                for line in file:
                    with suppress(ValueError, KeyError, TypeError):
                        stored = json.loads(line)
                        self._drafts.append(Draft(stored["text"], stored["pastes"]))
            self._position = len(self._drafts)
        return self._drafts
