"""The tree that a task's agent gets: a copy of a folder, or one commit with no history."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.lab.tasks.task import Task
from dynctx.workspace.ripgrep import Ripgrep
from dynctx.workspace.text import file_digest

EXPERIMENT_FILE = "experiment.json"


def git(folder: Path | str, *words: str, variables: Mapping[str, str] | None = None) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "-C", folder, "-c", "core.quotePath=false", "-c", "log.showSignature=false", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**inherited, **(variables or {})},
        )
    except FileNotFoundError as error:
        raise DynctxError("git is not installed.") from error
    if done.returncode:
        raise DynctxError(f"git, in {folder}: {' '.join(done.stderr.decode(errors='replace').split())[:300]}")
    return done.stdout.decode(errors="replace")


def lay_out(task: Task, target: Path, without: Collection[Path]) -> None:
    """`without` are files of the experiment, which hold the answers. Other experiments' folders are left out too."""
    if task.commit:
        _check_out(task.repo, task.commit, target)
        return

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if _is_left_out(Path(folder, name), {*without, target.parent})]

    shutil.copytree(task.repo, target, symlinks=True, ignore=left_out)


def listing(root: Path) -> list[str]:
    """The files that the agent's grep would search."""
    return sorted(name[2:] for name in Ripgrep(root, ["."], ["--hidden", "--glob=!.git", "--no-require-git"]).files())


def tree_digest(task: Task, without: Collection[Path]) -> str:
    if task.commit:
        return git(task.repo, "rev-parse", "--verify", f"{task.commit}:./").strip()
    root, digest = Path(task.repo), hashlib.sha256()
    names = listing(root)
    experiments = tuple(name.removesuffix(EXPERIMENT_FILE) for name in names if _is_experiment((root / name).parent))
    for name in names:
        if not (root / name in without or name.startswith(tuple(filter(None, experiments))) or "__pycache__" in name):
            digest.update(os.fsencode(f"{name}\0{file_digest(root / name)}\0"))
    return digest.hexdigest()


def _is_experiment(folder: Path) -> bool:
    return os.path.isfile(f"{folder}/{EXPERIMENT_FILE}") and os.path.isdir(f"{folder}/runs")  # noqa: PTH112, PTH113


def _is_left_out(path: Path, without: Collection[Path]) -> bool:
    """A worktree's `.git` file would lead the agent's commits into the user's repository."""
    if path in without or (path.name == ".git" and not path.is_dir()):
        return True
    return not path.is_symlink() and (_is_experiment(path) if path.is_dir() else not path.is_file())


def _check_out(repo: str, commit: str, target: Path) -> None:
    """The objects are borrowed for the checkout alone, so that nothing later than the commit can be reached."""
    tree = git(repo, "rev-parse", "--verify", f"{commit}:./").strip()
    objects = git(repo, "rev-parse", "--path-format=absolute", "--git-path", "objects").strip()
    plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    target.mkdir()
    git(target, "init", "--quiet", "--initial-branch=main", "--template=", variables=plain)
    git(target, "read-tree", "--reset", "-u", tree, variables=plain | {"GIT_ALTERNATE_OBJECT_DIRECTORIES": objects})
    (target / ".git/index").unlink()
    git(target, "-c", "core.looseCompression=1", "add", "--all", "--force", variables=plain)
    identity = ["-c", "user.name=dynctx", "-c", "user.email=dynctx@localhost", "-c", "gc.auto=0"]
    git(target, *identity, "commit", "--quiet", "--allow-empty", "--message=Start", variables=plain)
