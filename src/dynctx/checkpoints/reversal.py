"""What an undo would do to the files, and how that is told to the user."""

from dataclasses import dataclass, field

from dynctx.text import counted, printable


@dataclass(frozen=True)
class Reversal:
    """The files that an undo restores, deletes and leaves alone."""

    restored: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    changed_since: list[str] = field(default_factory=list)
    """Those of the above that were changed again after the turn. Only a redo would bring that change back."""
    reasons: dict[str, str] = field(default_factory=dict)
    """For each path that the turn changed and that stays as it is, the words that say why."""
    saved: bool = True
    """False if the turn has no checkpoint of the files."""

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
            lines.append(f"{verb} {_shown(path)}, and lose what changed after the turn")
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
