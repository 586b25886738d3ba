"""What `dynctx doctor` looks at. No check spends money, downloads anything or starts an untrusted program."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from dynctx.config.paths import home, private_folder
from dynctx.config.settings import RULE_LISTS, Settings
from dynctx.errors import DynctxError
from dynctx.text import counted

_LEAST_FREE = 500_000_000


class Finding(NamedTuple):
    """One line of the report."""

    level: Literal["ok", "untried", "warning", "error"]
    text: str


Check = Callable[[Path, Settings], Iterator[Finding]]


def without_malformed_rules(root: Path, settings: Settings) -> Settings:
    """Return the settings without the rules that can't be read, so that only the check of rules reports those."""
    from dynctx.policy.rules import rule_error

    usable = {key: [text for text in getattr(settings, key) if not rule_error(text, root)] for key in RULE_LISTS}
    return settings.model_copy(update=usable)


def model(root: Path, settings: Settings) -> Iterator[Finding]:
    """Check that a model is chosen and has its key, without making a request."""
    from dynctx.providers.registry import NoModel, connect, default_model

    try:
        connection = connect(settings.model or default_model(), settings)
    except NoModel as error:
        yield Finding("warning", str(error))
        return
    asyncio.run(connection.close())
    yield Finding("untried", f"{connection.name}, with a window of {connection.window:,} tokens. --probe tries it.")
    if not connection.prices.rates:
        yield Finding("warning", "Its price is unknown, so no cost is shown. Set `prices`.")


def programs(root: Path, settings: Settings) -> Iterator[Finding]:
    """Check for ripgrep, bash and git."""
    from dynctx.workspace.ripgrep import Ripgrep

    next(Ripgrep(Path(__file__).parent, [Path(__file__).name], []).files())
    yield Finding("ok", "ripgrep runs.")
    if not shutil.which("bash"):
        yield Finding("error", "Commands need bash. Install it.")
    if not shutil.which("git"):
        yield Finding("warning", "Undo and mined tasks need git. Install it.")


def embedder(root: Path, settings: Settings) -> Iterator[Finding]:
    """Check that one of the wanted embedders is ready, without fetching any."""
    from dynctx.codebase.embedders import open_embedder

    reasons = []
    for name in settings.embedder:
        if name.lower() == "none":
            yield Finding("ok", "None is wanted, so search uses words and symbols.")
            return
        try:
            open_embedder(name, fetch=False)
        except DynctxError as error:
            reasons.append(f"{name}: {error}")
        else:
            yield Finding("ok", f"{name} is ready.")
            return
    why = "; ".join(reasons)
    yield Finding("warning", f"Search goes by words until its model is fetched, by a search or `dynctx index` ({why}).")


def rules(root: Path, settings: Settings) -> Iterator[Finding]:
    """Report each rule that is malformed or can match nothing."""
    from dynctx.mcp.config import load_entries
    from dynctx.policy.rule_notices import rule_notices
    from dynctx.policy.rules import Rules, rule_error
    from dynctx.tools.registry import TOOLS

    errors = [error for text in (*settings.allow, *settings.ask, *settings.deny) if (error := rule_error(text, root))]
    yield from (Finding("error", error) for error in dict.fromkeys(errors))
    settings = without_malformed_rules(root, settings)
    parsed = Rules([*settings.allow, *settings.ask, *settings.deny], root).all
    notices = rule_notices(parsed, root, TOOLS, [entry.name for entry in load_entries(root, settings)])
    yield from (Finding("warning", notice) for notice in notices)
    if parsed and not notices and not errors:
        yield Finding("ok", f"{counted(len(parsed), 'rule')}, and no mistake was found.")


def other_tools(root: Path, settings: Settings) -> Iterator[Finding]:
    """Report what was found in the files of Claude Code, Cursor and codex."""
    from dynctx.harness.other_tools import account_of

    account = account_of(root, settings)
    if not settings.other_tools:
        yield Finding("ok", "Other tools' files are not read, as other_tools is false.")
    yield from (Finding("ok", text) for text in account.found)
    yield from (Finding("warning", f"Waiting for `dynctx trust`: {text}") for text in account.waiting)
    yield from (Finding("warning", f"Not understood: {text}") for text in account.not_understood)


def sandbox(root: Path, settings: Settings) -> Iterator[Finding]:
    """Check that the sandbox starts."""
    from dynctx.policy.survey import guarded_sandbox

    with closing(guarded_sandbox(root, settings)) as box:
        problem = box.problem
    if not problem:
        yield Finding("ok", "bubblewrap works.")
        return
    text = f"`auto` mode asks about commands, as {problem}."
    if "bubblewrap" in problem:
        text += " It needs Linux, the package bubblewrap, and unprivileged user namespaces."
    yield Finding("warning", text)


def servers(root: Path, settings: Settings) -> Iterator[Finding]:
    """Check that each trusted MCP server answers."""
    from dynctx.mcp.config import load_entries
    from dynctx.mcp.probe import try_servers

    problems: list[str] = []
    entries = load_entries(root, settings, problems)
    yield from (Finding("warning", problem) for problem in problems)
    if not entries:
        yield Finding("ok", "There is no server. `dynctx mcp add` sets one up.")
    for entry, problem in zip(entries, asyncio.run(try_servers(entries, root, settings)), strict=True):
        if problem:
            yield Finding("error" if entry.trusted else "warning", f"{entry.name}, in {entry.file}: {problem}")
        else:
            yield Finding("ok", f"{entry.name} answers.")


def indexes(root: Path, settings: Settings) -> Iterator[Finding]:
    """Report whether each index is built."""
    from dynctx.codebase.indexes import Indexes

    with closing(Indexes(root, settings)) as own:
        for name, index in own.named(None).items():
            if state := index.status():
                yield Finding("ok", f"{name} has {counted(state['files'], 'file')}.")
            else:
                yield Finding("ok", f"{name} is not built. It will be when needed, or by `dynctx index`.")


def team(root: Path, settings: Settings) -> Iterator[Finding]:
    """Check that the team server, if there is one, accepts the token."""
    from dynctx.codebase.team.client import Client
    from dynctx.codebase.team.link import link_of

    if link := link_of(root, settings):
        with closing(Client(link, "doctor", 1, timeout=5, patient=False)) as client:
            client.lacking([""])
        yield Finding("ok", "The server takes your token.")


def disk(root: Path, settings: Settings) -> Iterator[Finding]:
    """Check that our folder is writable and has room."""
    from dynctx.store.retention import folder_size

    if not os.access(ours := private_folder(home()), os.W_OK):
        raise DynctxError(f"{ours} is not writable. Set DYNCTX_HOME to a folder that is.")
    sessions = folder_size(ours / "projects") / 1e6
    caches = folder_size(ours / "cache") / 1e6
    free = shutil.disk_usage(ours).free
    text = f"{ours} has {sessions:,.0f} MB of sessions and {caches:,.0f} MB of caches; {free / 1e9:,.1f} GB are free."
    if free >= _LEAST_FREE:
        yield Finding("ok", text)
    else:
        yield Finding("warning", f"{text} `dynctx sessions prune` and `dynctx index --clear` make room.")


CHECKS: dict[str, Check] = {
    "model": model,
    "programs": programs,
    "embedder": embedder,
    "rules": rules,
    "others": other_tools,
    "sandbox": sandbox,
    "mcp": servers,
    "indexes": indexes,
    "team": team,
    "disk": disk,
}
