"""The tree that a task's agent gets: a copy of a folder, or one commit with no history."""

import hashlib
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from dynctx.lab.tasks.task import Task
from dynctx.workspace.git import UNCONFIGURED, run_git
from dynctx.workspace.ripgrep import Ripgrep
from dynctx.workspace.text import file_digest

EXPERIMENT_FILE = "experiment.json"


def git(folder: Path | str, *words: str, variables: Mapping[str, str] | None = None) -> str:
    return run_git(folder, *words, variables=variables).decode(errors="replace")


def lay_out(task: Task, target: Path, without: Collection[Path]) -> None:
    """`without` are files of the experiment, which hold the answers. Other experiments' folders are left out too."""
    if task.commit:
        _check_out(task.repo, task.commit, target)
        return

    # A history that holds one of those files would show it in the first `git diff`.
    inside = [str(file) for file in without if file.is_relative_to(task.repo)]
    tells = bool(inside and Path(task.repo, ".git").is_dir() and git(task.repo, "log", "--all", "-1", "--", *inside))
    without = [*without, *[Path(task.repo, ".git")] * tells]

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if _is_left_out(Path(folder, name), {*without, target.parent})]

    shutil.copytree(task.repo, target, symlinks=True, ignore=left_out)
    for link in (path for path in target.rglob("*") if path.is_symlink()):
        original = Path(os.path.normpath(Path(task.repo, link.parent.relative_to(target)) / link.readlink()))
        if link.readlink().is_absolute() == original.is_relative_to(task.repo):
            link.unlink()  # It would lead back into the user's files, or nowhere.
            link.symlink_to(
                target / original.relative_to(task.repo) if original.is_relative_to(task.repo) else original
            )
    if tells:
        git(target, "init", "--quiet", "--initial-branch=main", "--template=", variables=UNCONFIGURED)
        _commit_all(target)


def with_the_answer(task: Task) -> list[str]:
    """The folders that hold what came after the task's commit."""
    places = ("rev-parse", "--path-format=absolute", "--git-common-dir", "--show-cdup")
    if not task.commit:
        return []
    store, *up = git(task.repo, *places).split("\n")
    return [store, str(Path(task.repo, up[0]).resolve()), *[str(Path(store).parent)] * store.endswith("/.git")]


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
    target.mkdir()
    git(target, "init", "--quiet", "--initial-branch=main", "--template=", variables=UNCONFIGURED)
    git(
        target,
        "read-tree",
        "--reset",
        "-u",
        tree,
        variables=UNCONFIGURED | {"GIT_ALTERNATE_OBJECT_DIRECTORIES": objects},
    )
    (target / ".git/index").unlink()
    _commit_all(target, "--force")


def _commit_all(target: Path, *flags: str) -> None:
    git(target, "-c", "core.looseCompression=1", "add", "--all", *flags, variables=UNCONFIGURED)
    identity = ["-c", "user.name=dynctx", "-c", "user.email=dynctx@localhost", "-c", "gc.auto=0"]
    git(target, *identity, "commit", "--quiet", "--allow-empty", "--message=Start", variables=UNCONFIGURED)
