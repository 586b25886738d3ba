"""What an undo would do to the files, and how that is told to the user."""

from dataclasses import dataclass, field
from typing import Literal

from dynctx.text import counted, first_few, printable

_MOST_NAMED = 5


@dataclass(frozen=True)
class Reversal:
    """The files that an undo restores, deletes and leaves alone."""

    restored: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    changed_since: list[str] = field(default_factory=list)
    """Those of the above that were changed again after the turn. Taking this back brings that change back."""
    reasons: dict[str, str] = field(default_factory=dict)
    """For each path that the turn changed and that stays as it is, the words that say why."""
    saved: bool = True
    """False if the turn has no checkpoint of the files."""
    reverses: Literal["turn", "undo", "redo"] = "turn"
    """What made the changes that are taken back."""
    lost: list[str] = field(default_factory=list)
    """Files that the turn removed or rewrote, and whose earlier content was never saved."""
    may_hold_lost: list[str] = field(default_factory=list)
    """Those of the restored and deleted files into which the turn may have copied that content."""
    branches: tuple[str, str] = ("", "")
    """The git branch before the turn, and the one now. An undo does not switch back."""

    @property
    def unsaved(self) -> list[str]:
        """Return the paths that stay as the turn left them."""
        return sorted(self.reasons)

    def warnings(self) -> list[str]:
        """Return a line for each thing that the user might not expect."""
        if not self.saved:
            return ["The files were not saved for this turn, so they stay as they are."]
        deleted = set(self.deleted)
        lines = []
        for path in self.changed_since:
            verb = "delete " if path in deleted else "restore"
            lines.append(f"{verb} {_shown(path)}, and lose what changed after the {self.reverses}")
        earlier, now = self.branches
        if earlier and now and earlier != now:
            lines.append(f"git stays on {_shown(now)}, but the files go back to how they were on {_shown(earlier)}.")
        if self.may_hold_lost:
            lost = _shown(first_few(self.lost, _MOST_NAMED))
            holders = _shown(first_few(self.may_hold_lost, _MOST_NAMED))
            lines.append(f"If the turn copied text from {lost} into {holders}, only a redo would bring it back.")
        return lines + [f"{_shown(path)} {_shown(self.reasons[path])}" for path in self.unsaved]

    def actions(self) -> list[str]:
        """Return a line for each file that is put back and has no warning."""
        since = set(self.changed_since)
        lines = [f"restore {_shown(path)}" for path in self.restored if path not in since]
        return lines + [f"delete  {_shown(path)}" for path in self.deleted if path not in since]

    def outcome(self) -> str:
        """Return what was taken back, to follow the turn's name."""
        if not self.saved:
            return "the conversation, but no files."
        text = f"the conversation and {counted(len(self.restored) + len(self.deleted), 'file')}."
        if self.reasons:
            text += f" {counted(len(self.reasons), 'path')} could not be put back."
        return text


def _shown(text: str) -> str:
    return printable(text.replace("\n", "\\n"))
