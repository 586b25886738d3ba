"""What a session shares with its subagents."""

import os
from pathlib import Path

from dynctx.checkpoints.turns import Checkpoints
from dynctx.codebase.indexes import Indexes
from dynctx.config.settings import Settings
from dynctx.policy.policy import Policy
from dynctx.shell.bash import Shell
from dynctx.store.context import ContextFolder
from dynctx.store.secrets import Secrets
from dynctx.store.sessions import SessionFolder


class Project:
    """The user's folder as one session works in it: its policy, shell, indexes and `$CTX`."""

    def __init__(self, root: Path, folder: SessionFolder, settings: Settings, secrets: Secrets) -> None:
        self.root = root
        self.folder = folder
        """Where the session is stored."""
        self.secrets = secrets
        self.context = ContextFolder(folder.context)
        self.policy = Policy(root, self.context, settings)
        environment = secrets.withheld_from(os.environ, settings.pass_env) | settings.env
        environment["CTX"] = str(self.context.path)
        self.shell = Shell(root, folder.path / "shell", folder.id, environment, secrets.redact)
        self.shell.readable.append(self.context.path)
        self.indexes = Indexes(root, settings)
        self.context_indexes = Indexes(self.context.path, settings, stored_in=folder.path / "index")
        self.problems_told: set[str] = set()
        """The faults in instruction files that the user has heard of, which need not be repeated."""
        self.checkpoints: Checkpoints | None = None
        """Set by a harness whose turns can be undone."""

    def close_indexes(self) -> None:
        self.indexes.close()
        self.context_indexes.close()
