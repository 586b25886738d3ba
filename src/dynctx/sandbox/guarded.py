"""What policy asks the sandbox to guard."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Guarded:
    """The files and folders that a command must leave alone, as they are at one moment. Links are not followed."""

    top: Path
    """The top of the repository, or the project if there is none."""
    secrets: list[Path]
    """Credentials, and what `sandbox_hide` names."""
    denied: list[Path]
    """What a deny rule forbids to read."""
    hidden: list[Path]
    """What an ignore file hides."""
    uneditable: list[Path]
    """What a deny rule forbids to edit."""
    protected: list[Path]
    """Each `.git`, git's hooks, and the files that set policy or start programs."""
    hooks_folder: Path
    """Where git looks for hooks. It may not exist yet."""
    in_history: list[Path]
    """Denied and hidden files that only git's recent commits have."""

    @property
    def unreadable(self) -> list[Path]:
        return [*self.secrets, *self.denied, *self.hidden]
