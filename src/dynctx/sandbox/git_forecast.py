"""Foreseeing the git commands that would have to rewrite a guarded file.

git does not roll back when it can't write a file. A checkout even reports success, and the next `commit -a` records
the unwritten file as deleted. So the usual forms of such commands are refused before they start.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.workspace.git import run_git

VERBS = frozenset("checkout switch reset merge rebase cherry-pick revert stash".split())

_TAKE_A_VALUE = frozenset("-b -B -c -C -m -s -X --message --orphan --strategy --strategy-option".split())


class GitForecast:
    """Tells which guarded files of one repository a git command would write. It changes nothing."""

    def __init__(self, top: Path, read_only: Sequence[Path], unreadable: Sequence[Path]) -> None:
        self._top = top
        self._read_only = self._names(read_only)
        self._unreadable = self._names(unreadable)
        self._guarded = self._read_only + self._unreadable

    def blocked_files(self, verb: str, arguments: Sequence[str]) -> list[str]:
        """Return the guarded files that `git VERB ARGUMENTS` would write, as far as that can be told."""
        if not self._guarded or _names_paths(arguments):
            return []
        with suppress(DynctxError):  # An operand is no revision. git itself will say so, or take it for a path.
            return sorted(set(self._written_by(verb, arguments)))
        return []

    def _written_by(self, verb: str, arguments: Sequence[str]) -> list[str]:
        match verb, _operands(arguments):
            case (("checkout" | "switch"), [target]):
                return self._differing("HEAD", self._commit(target))
            case "reset", ([] | [_]) as targets if "--hard" in arguments:
                target = targets[0] if targets else "HEAD"
                return self._differing("HEAD", self._commit(target)) + self._uncommitted(untracked=False)
            case (("merge" | "rebase"), [target]):
                commit = self._commit(target)
                return self._differing(self._git("merge-base", "HEAD", commit).strip(), commit)
            case (("cherry-pick" | "revert"), targets):
                return [name for target in targets for name in self._changed_in(target)]
            case "stash", ["pop" | "apply", *targets]:
                return self._changed_in(targets[0] if targets else "stash")
            case "stash", ([] | ["push"] | ["save", *_]) if {"-k", "--keep-index", "-S", "--staged"}.isdisjoint(
                arguments
            ):
                return self._uncommitted(untracked=not {"-u", "--include-untracked"}.isdisjoint(arguments))
        return []

    def _commit(self, name: str) -> str:
        """Resolve a revision as checkout does, where `-` is the last branch and a branch may be only a remote's."""
        if name == "-":
            name = "@{-1}"
        with suppress(DynctxError):
            return self._git("rev-parse", "--verify", f"{name}^{{commit}}").strip()
        remote = self._git("for-each-ref", "--format=%(objectname)", f"refs/remotes/*/{name}").split()
        if len(remote) != 1:
            raise DynctxError(f"{name} is no revision")
        return remote[0]

    def _changed_in(self, name: str) -> list[str]:
        commit = self._commit(name)
        return self._differing(f"{commit}^", commit)

    def _differing(self, old: str, new: str) -> list[str]:
        options = ("-r", "-z", "--name-only", "--ignore-submodules")
        return self._git("--literal-pathspecs", "diff-tree", *options, old, new, "--", *self._guarded).split("\0")[:-1]

    def _uncommitted(self, *, untracked: bool) -> list[str]:
        """List the read-only files that have changes. git passes over the unreadable ones in the sandbox."""
        if not self._read_only:
            return []
        # This runs outside the sandbox, where git must not start a filter, which may be a script in the project.
        keys = [
            key for key in self._git("config", "--list", "--name-only", "-z").split("\0") if key.startswith("filter.")
        ]
        no_filters = [f"--config-env={key}=NO_FILTER" for key in keys]
        options = ["--porcelain", "-z", "--no-renames", "--ignore-submodules", "-unormal" if untracked else "-uno"]
        rows = self._git(*no_filters, "--literal-pathspecs", "status", *options, "--", *self._read_only)
        names = (row[3:] for row in rows.split("\0")[:-1])
        return [name for name in names if not any(map(Path(name).is_relative_to, self._unreadable))]

    def _git(self, *words: str) -> str:
        variables = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "NO_FILTER": ""}
        return os.fsdecode(run_git(self._top, *words, variables=variables))

    def _names(self, paths: Sequence[Path]) -> list[str]:
        inside = (path.relative_to(self._top) for path in paths if path.is_relative_to(self._top))
        return [str(path) for path in inside if ".git" not in path.parts]


def _names_paths(arguments: Sequence[str]) -> bool:
    """Return whether the command is limited to some paths, or picks its changes one by one."""
    return "--" in arguments[:-1] or not {"-p", "--patch"}.isdisjoint(arguments)


def _operands(arguments: Sequence[str]) -> list[str]:
    """Return the arguments that are neither options nor the values of options."""
    return [
        argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if previous not in _TAKE_A_VALUE and (argument == "-" or not argument.startswith("-"))
    ]
