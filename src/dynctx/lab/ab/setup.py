"""From the user's files and options to an experiment, checked before anything is spent."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import combinations
from pathlib import Path
from typing import Any

from dynctx.agent.open_session import checked_connection
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.lab.ab.arms import Arm, checked
from dynctx.lab.ab.records import Experiment, read_experiment
from dynctx.lab.scripted import SCRIPT, is_scripted, playing
from dynctx.lab.tasks.lock import check_lock, differing, fingerprints, private_files
from dynctx.lab.tasks.task import located, read_tasks
from dynctx.lab.tasks.trees import EXPERIMENT_FILE
from dynctx.mcp.config import load_entries
from dynctx.mcp.probe import try_servers
from dynctx.policy.project_settings import project_settings
from dynctx.policy.survey import guarded_sandbox
from dynctx.providers.registry import NoModel, default_model
from dynctx.text import first_few
from dynctx.workspace.text import file_digest

_OF_A_MODEL = ("model", "base_url", "prices", "effort")


def design(file: Path, clones: Path | None, arms: Mapping[str, Arm], repeats: int, judge: str | None) -> Experiment:
    """The model is fixed here, so that a later change of the user's settings can't alter half an experiment."""
    tasks, own = located(read_tasks(file), file, clones), project_settings(Path.cwd(), {})[0]
    for task in tasks:
        checked(task.settings, f"{file}: the settings of {task.id}")
    usual = own.model_dump(mode="json", include={*_OF_A_MODEL}, exclude_none=True)
    arms = {name: _with_model(arm, usual, file) for name, arm in arms.items()}
    judging = None
    if any(task.rubric for task in tasks):
        first = {key: value for key, value in next(iter(arms.values())).items() if key in _OF_A_MODEL}
        judging = first if judge in (None, first["model"]) else {"model": judge}
        if is_scripted(judging):
            raise DynctxError("A task has a rubric, and a script can't judge. Give --judge PROVIDER:NAME.")
    prints = fingerprints(tasks, private_files(file))
    configs = {name: file_digest(Path(name)) or "" for arm in arms.values() for name in arm.get("mcp_config", ())}
    locked = check_lock(file, prints)
    return Experiment(
        tasks=tasks, fingerprints=prints, locked=locked, arms=arms, repeats=repeats, judge=judging, configs=configs
    )


def carried_on(experiment: Experiment, out: Path) -> Experiment:
    """Arms and repeats may be added to what `out` already holds. Anything else would mix two experiments."""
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
        old, new = earlier.arms[name], experiment.arms[name]
        if keys := sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
            raise DynctxError(f"The arm {name} had another {keys[0]} when {out} was begun. Give another --out.")
    for name in (name for name, digest in experiment.configs.items() if earlier.configs.get(name, digest) != digest):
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
    """What the user should know before it starts. Raises if a model can't be used at all."""
    said = []
    for arm in [*experiment.arms.values(), *filter(None, [experiment.judge])]:
        model, flags = playing(arm)
        route = checked_connection(model, settings := Settings(**flags))
        if route.client:
            asyncio.run(route.client.aclose())
        if not route.prices.rates:
            said.append(f"No price is known for {route.name}, so the cap does not count it. Set `prices`.")
        if settings.mode == "auto" and (problem := _sandbox_problem(flags)):
            said.append(f"There is no sandbox, as {problem}. Commands will be denied: give --allow or --mode full.")
        if settings.mode == "full":
            said.append("In full mode, the agent's commands run with your rights and can read the answers.")
    for (one, own), (other, theirs) in combinations(experiment.arms.items(), 2):
        said += [f"The arms {one} and {other} have the same settings."] * (own == theirs)
    if ungraded := [task.id for task in experiment.tasks if not task.is_graded]:
        said.append(f"These tasks have no check, rubric or gold files: {first_few(ungraded, 5)}.")
    for configs in {tuple(arm["mcp_config"]) for arm in experiment.arms.values() if arm.get("mcp_config")}:
        _require_servers(Path(experiment.tasks[0].repo), configs)
    return list(dict.fromkeys(said))


def _require_servers(root: Path, configs: Sequence[str]) -> None:
    """One that can't start would pass for one that the agent did not want."""
    settings = Settings(mcp_config=list(configs), isolated=True)
    entries = [entry for entry in load_entries(root, settings) if not entry.from_project]
    for entry, problem in zip(entries, asyncio.run(try_servers(entries, root, settings)), strict=True):
        if problem:
            raise DynctxError(f"The MCP server {entry.name} is unavailable: {problem}")


def _sandbox_problem(flags: Mapping[str, Any]) -> str | None:
    nowhere = Path("/nonexistent")
    with closing(guarded_sandbox(nowhere, project_settings(nowhere, flags)[0])) as box:
        return box.problem


def _with_model(arm: Arm, usual: Arm, file: Path) -> Arm:
    arm = {"mode": "auto", **(usual if arm.get("model") in (None, usual.get("model")) else {}), **arm}
    script = file.resolve().with_name("script.py")
    try:
        model = arm.get("model") or default_model()
    except NoModel as error:
        hint = " `--model script` plays the script.py beside these tasks." * script.exists()
        raise DynctxError(f"{error}{hint}") from error
    if model.partition(":")[0] == SCRIPT:
        model = f"{SCRIPT}:{Path(model.partition(':')[2] or script).resolve()}"
    return arm | {"model": model}
