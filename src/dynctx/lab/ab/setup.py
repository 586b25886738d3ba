"""Builds an experiment from the user's files and options, and checks it before anything is spent."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import combinations
from pathlib import Path
from typing import Any

from dynctx.agent.open_session import checked_connection
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.lab.ab.arms import FURNISHINGS, Arm, checked, settings_of
from dynctx.lab.ab.furnishing import digest_of
from dynctx.lab.ab.other_agent import can_hide_answers
from dynctx.lab.ab.records import Experiment, read_experiment
from dynctx.lab.scripted import SCRIPT, is_scripted, playing
from dynctx.lab.tasks.guessing import solved_by_guessing
from dynctx.lab.tasks.lock import check_lock, differing, fingerprints, private_files
from dynctx.lab.tasks.task import located, read_tasks
from dynctx.lab.tasks.trees import EXPERIMENT_FILE
from dynctx.mcp.config import load_entries
from dynctx.mcp.probe import try_servers
from dynctx.policy.project_settings import project_settings
from dynctx.policy.survey import guarded_sandbox
from dynctx.providers.registry import NoModel, default_model
from dynctx.text import first_few

_MODEL_SETTINGS = ("model", "base_url", "prices", "effort")


def design(file: Path, clones: Path | None, arms: Mapping[str, Arm], repeats: int, judge: str | None) -> Experiment:
    """Build an experiment from a task file and arms.

    The model is fixed here, so that a later change of the user's settings can't alter half an experiment.
    """
    tasks = located(read_tasks(file), file, clones)
    user_settings = project_settings(Path.cwd(), {})[0]
    for task in tasks:
        checked(task.settings, f"{file}: the settings of {task.id}")
    defaults = user_settings.model_dump(mode="json", include={*_MODEL_SETTINGS}, exclude_none=True)
    arms = {name: arm if "command" in arm else _with_model(arm, defaults, file) for name, arm in arms.items()}
    judging = None
    if any(task.rubric for task in tasks):
        first = {key: value for key, value in next(iter(arms.values())).items() if key in _MODEL_SETTINGS}
        if not (judge or "model" in first):
            raise DynctxError("A task has a rubric, and the baseline is a command. Give --judge PROVIDER:NAME.")
        judging = first if judge in (None, first.get("model")) else {"model": judge}
        if is_scripted(judging):
            raise DynctxError("A task has a rubric, and a script can't judge. Give --judge PROVIDER:NAME.")
    task_hashes = fingerprints(tasks, private_files(file))
    named = (name for arm in arms.values() for name in (*arm.get("mcp_config", ()), *map(arm.get, FURNISHINGS)))
    return Experiment(
        tasks=tasks,
        fingerprints=task_hashes,
        locked=check_lock(file, task_hashes),
        arms=arms,
        repeats=repeats,
        judge=judging,
        configs={name: digest_of(Path(name)) for name in named if name},
        guessed=solved_by_guessing(tasks),
    )


def carried_on(experiment: Experiment, out: Path) -> Experiment:
    """Merge an experiment with the one that `out` already holds, if any.

    Arms and repeats may be added. Any other difference raises, as it would mix two experiments.
    """
    if not (out / EXPERIMENT_FILE).exists():
        if any(path.name != "lock" for path in out.iterdir()):
            raise DynctxError(f"{out} is not empty, and holds no experiment. Give another --out.")
        return experiment
    earlier = read_experiment(out)
    if changed := differing(earlier.fingerprints, experiment.fingerprints):
        raise DynctxError(
            f"These tasks or their trees have changed since {out} was begun: {changed}. Give another --out."
        )
    for name in earlier.arms.keys() & experiment.arms.keys():
        old = earlier.arms[name]
        new = experiment.arms[name]
        if keys := sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
            raise DynctxError(f"The arm {name} had another {keys[0]} when {out} was begun. Give another --out.")
    for name, digest in experiment.configs.items():
        if name in earlier.configs and earlier.configs[name] != digest:
            raise DynctxError(f"{name} has changed since {out} was begun. Give another --out.")
    if earlier.judge != experiment.judge:
        raise DynctxError(f"{out} was begun with another judge. Give another --out.")
    arms = experiment.arms if earlier.arms.keys() <= experiment.arms.keys() else earlier.arms | experiment.arms
    update = {
        "arms": arms,
        "configs": earlier.configs | experiment.configs,
        "repeats": max(earlier.repeats, experiment.repeats),
    }
    return experiment.model_copy(update=update)


def cautions(experiment: Experiment) -> list[str]:
    """Return what the user should know before the experiment starts. Raise if a model can't be used at all."""
    warnings = []
    arms = [settings_of(arm) for arm in experiment.arms.values() if "command" not in arm]
    if len(arms) < len(experiment.arms):
        answers = "" if can_hide_answers() else " With no bubblewrap here, it can also read the answers."
        warnings.append(f"An arm's command, and the check after it, run with your rights and settings.{answers}")
    if experiment.judge:
        arms.append(experiment.judge)
    for arm in arms:
        model, flags = playing(arm)
        settings = Settings(**flags)
        connection = checked_connection(model, settings)
        asyncio.run(connection.close())
        if not connection.prices.rates:
            warnings.append(f"No price is known for {connection.name}, so the cap does not count it. Set `prices`.")
        if settings.mode == "auto" and (problem := _sandbox_problem(flags)):
            warnings.append(f"There is no sandbox, as {problem}. Commands will be denied: give --allow or --mode full.")
        if settings.mode == "full":
            warnings.append("In full mode, the agent's commands run with your rights and can read the answers.")
    for one, other in combinations(experiment.arms, 2):
        if experiment.arms[one] == experiment.arms[other]:
            warnings.append(f"The arms {one} and {other} have the same settings.")
    if ungraded := [task.id for task in experiment.tasks if not task.is_graded]:
        warnings.append(f"These tasks have no check, rubric or gold files: {first_few(ungraded, 5)}.")
    for configs in {tuple(arm["mcp_config"]) for arm in experiment.arms.values() if arm.get("mcp_config")}:
        _require_servers(Path(experiment.tasks[0].repo), configs)
    return list(dict.fromkeys(warnings))


def _require_servers(root: Path, configs: Sequence[str]) -> None:
    """Raise if an MCP server can't start, as it would pass for one that the agent chose not to use."""
    settings = Settings(mcp_config=list(configs), isolated=True)
    entries = [entry for entry in load_entries(root, settings) if not entry.from_project]
    for entry, problem in zip(entries, asyncio.run(try_servers(entries, root, settings)), strict=True):
        if problem:
            raise DynctxError(f"The MCP server {entry.name} is unavailable: {problem}")


def _sandbox_problem(flags: Mapping[str, Any]) -> str | None:
    """Return why there is no sandbox under these settings, or None if there is one."""
    nowhere = Path("/nonexistent")
    with closing(guarded_sandbox(nowhere, project_settings(nowhere, flags)[0])) as box:
        return box.problem


def _with_model(arm: Arm, defaults: Arm, file: Path) -> Arm:
    """Return an arm with its model and mode filled in. The user's `defaults` apply unless it names another model."""
    if arm.get("model") not in (None, defaults.get("model")):
        defaults = {}
    arm = {"mode": "auto", **defaults, **arm}
    script = file.resolve().with_name("script.py")
    try:
        model = arm.get("model") or default_model()
    except NoModel as error:
        message = str(error)
        if script.exists():
            message += " `--model script` plays the script.py beside these tasks."
        raise DynctxError(message) from error
    provider, _, name = model.partition(":")
    if provider == SCRIPT:
        model = f"{SCRIPT}:{Path(name or script).resolve()}"
    return arm | {"model": model}
