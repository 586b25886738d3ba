"""What was typed in a project before: JSON lines, each with a version."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from dynctx.config.paths import owner_only, private_folder, project_folder

_READ_BYTES = 4_000_000


@dataclass(frozen=True)
class Draft:
    text: str
    pastes: dict[str, str] = field(default_factory=dict)
    """By the label that stands for each in the text."""

    def expanded(self) -> str:
        text = self.text
        for label, paste in self.pastes.items():
            text = text.replace(label, paste)
        return text


class PromptHistory:
    def __init__(self, root: Path) -> None:
        self._file = project_folder(root) / "prompts.jsonl"
        self._drafts: list[Draft] | None = None
        self._place = 0
        self._unsent = Draft("")

    def add(self, draft: Draft) -> None:
        drafts = self._loaded()
        if draft.text.strip() and drafts[-1:] != [draft]:
            drafts.append(draft)
            with suppress(OSError):  # A full disk must not keep the message from being sent.
                private_folder(self._file.parent)
                with open(self._file, "a", opener=owner_only) as file:
                    file.write(f"{json.dumps({'version': 1, **asdict(draft)})}\n")
        self._place = len(drafts)

    def step(self, direction: int, current: Draft) -> Draft | None:
        """The one before or after. What was being typed comes back after the latest."""
        drafts = self._loaded()
        if not 0 <= self._place + direction <= len(drafts):
            return None
        if self._place == len(drafts):
            self._unsent = current
        self._place += direction
        return drafts[self._place] if self._place < len(drafts) else self._unsent

    def _loaded(self) -> list[Draft]:
        if self._drafts is None:
            self._drafts = []
            with suppress(OSError), self._file.open("rb") as file:
                file.seek(max(0, self._file.stat().st_size - _READ_BYTES))
                for line in file:
                    with suppress(ValueError, KeyError, TypeError):
                        stored = json.loads(line)
                        self._drafts.append(Draft(stored["text"], stored["pastes"]))
            self._place = len(self._drafts)
        return self._drafts
