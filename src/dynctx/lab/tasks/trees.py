"""Lays out the tree that a task's agent gets: a copy of a folder, or one commit with no history."""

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
    """Run git in `folder`, and return its output as text."""
    return run_git(folder, *words, variables=variables).decode(errors="replace")


def lay_out(task: Task, target: Path, without: Collection[Path]) -> None:
    """Create a task's tree at `target`.

    `without` are the experiment's files that hold the answers. They are left out, as are other experiments' folders.
    """
    if task.commit:
        _check_out(task.repo, task.commit, target)
        return

    excluded = {*without, target.parent}
    # A history that holds one of those files would show it in the first `git diff`.
    drops_history = _history_has_any(task.repo, without)
    if drops_history:
        excluded.add(Path(task.repo, ".git"))

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if _is_left_out(Path(folder, name), excluded)]

    shutil.copytree(task.repo, target, symlinks=True, ignore=left_out)
    _repoint_links(task.repo, target)
    if drops_history:
        git(target, "init", "--quiet", "--initial-branch=main", "--template=", variables=UNCONFIGURED)
        commit_all(target)


def with_the_answer(task: Task) -> list[str]:
    """Return the folders that hold what came after the task's commit, and so would give the answer away."""
    if not (task.commit or task.tests_from):
        return []
    output = git(task.repo, "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-cdup")
    git_folder, *way_to_top = output.split("\n")
    folders = [git_folder, str(Path(task.repo, way_to_top[0]).resolve())]
    if git_folder.endswith("/.git"):
        folders.append(str(Path(git_folder).parent))
    return folders


def listing(root: Path) -> list[str]:
    """Return the files that the agent's grep would search, sorted."""
    return sorted(name[2:] for name in Ripgrep(root, ["."], ["--hidden", "--glob=!.git", "--no-require-git"]).files())


def tree_digest(task: Task, without: Collection[Path]) -> str:
    """Return a hash of a task's tree, leaving out `without`, experiments' folders and Python's caches."""
    if task.commit:
        return git(task.repo, "rev-parse", "--verify", f"{task.commit}:./").strip()
    root = Path(task.repo)
    names = listing(root)
    prefixes = [name.removesuffix(EXPERIMENT_FILE) for name in names if _is_experiment((root / name).parent)]
    experiments = tuple(prefix for prefix in prefixes if prefix)
    digest = hashlib.sha256()
    for name in names:
        if root / name in without or name.startswith(experiments) or "__pycache__" in name:
            continue
        digest.update(os.fsencode(f"{name}\0{file_digest(root / name)}\0"))
    return digest.hexdigest()


def _history_has_any(repo: str, files: Collection[Path]) -> bool:
    """Return whether any of the files was ever committed to the repository."""
    inside = [str(file) for file in files if file.is_relative_to(repo)]
    if not inside or not Path(repo, ".git").is_dir():
        return False
    return bool(git(repo, "log", "--all", "-1", "--", *inside))


def _repoint_links(repo: str, target: Path) -> None:
    """Mend the symbolic links that copying `repo` to `target` has broken.

    An absolute link into the project would lead back into the user's files, and a relative one out of it nowhere.
    """
    for link in target.rglob("*"):
        if not link.is_symlink():
            continue
        destination = link.readlink()
        original = Path(os.path.normpath(Path(repo, link.parent.relative_to(target)) / destination))
        leads_inside = original.is_relative_to(repo)
        if leads_inside and destination.is_absolute():
            link.unlink()
            link.symlink_to(target / original.relative_to(repo))
        elif not leads_inside and not destination.is_absolute():
            link.unlink()
            link.symlink_to(original)


def _is_experiment(folder: Path) -> bool:
    return os.path.isfile(f"{folder}/{EXPERIMENT_FILE}") and os.path.isdir(f"{folder}/runs")  # noqa: PTH112, PTH113


def _is_left_out(path: Path, without: Collection[Path]) -> bool:
    """Return whether a path is not to be copied into a task's tree."""
    if path in without:
        return True
    if path.name == ".git" and not path.is_dir():
        return True  # A worktree's `.git` file would lead the agent's commits into the user's repository.
    if path.is_symlink():
        return False
    if path.is_dir():
        return _is_experiment(path)
    return not path.is_file()  # A socket, a pipe or a device can't be copied.


def _check_out(repo: str, commit: str, target: Path) -> None:
    """Make `target` a new repository whose only commit has the files of `commit`.

    The objects are borrowed for the checkout alone, so that nothing later than the commit can be reached.
    """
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
    commit_all(target, "--force")


def commit_all(target: Path, *flags: str) -> None:
    """Make the tree's only commit, or make it anew. `flags` are for `git add`."""
    git(target, "-c", "core.looseCompression=1", "add", "--all", *flags, variables=UNCONFIGURED)
    identity = ["-c", "user.name=dynctx", "-c", "user.email=dynctx@localhost", "-c", "gc.auto=0"]
    git(target, "update-ref", "-d", "HEAD", variables=UNCONFIGURED)
    git(target, *identity, "commit", "--quiet", "--allow-empty", "--message=Start", variables=UNCONFIGURED)
