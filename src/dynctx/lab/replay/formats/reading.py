"""Finds the agents' session files, tells which agent wrote one, and reads it."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dynctx.config.files import TooDeep, read_text, shallow
from dynctx.errors import DynctxError
from dynctx.foreign.places import user_folder_of
from dynctx.lab.replay.formats.claude_code import read_claude_code
from dynctx.lab.replay.formats.codex import read_codex
from dynctx.lab.replay.formats.journal import read_dynctx
from dynctx.lab.replay.formats.pi import read_pi
from dynctx.lab.replay.formats.trajectories import read_atif, read_mini_swe_agent
from dynctx.lab.replay.recording import Recording
from dynctx.store.bundled import DEMO_FOLDER
from dynctx.store.sessions import list_sessions

_LARGEST_FILE = 500_000_000
_DEEPEST_NESTING = 100


def session_folders() -> dict[str, Path]:
    """Return where the other agents keep their sessions."""
    pi = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    return {
        "Claude Code": user_folder_of("claude") / "projects",
        "codex": user_folder_of("codex") / "sessions",
        "pi": pi / "sessions",
    }


def users_sessions() -> list[Path]:
    """Return the session files of the other agents, and our own."""
    files = [file for folder in session_folders().values() for file in sorted(folder.rglob("*.jsonl"))]
    return [*files, *(folder.journal for folder in list_sessions(None) if not _is_the_demo(folder.journal))]


def _is_the_demo(journal: Path) -> bool:
    """Return whether a journal is that of a demo which is still open, or was killed. Its first line has its folder."""
    with suppress(OSError), journal.open("rb") as stream:
        return f"/{DEMO_FOLDER}".encode() in stream.readline()
    return False


def read_recordings(path: Path, warn: Callable[[str], None]) -> list[Recording]:
    """Read the conversations in a file, of which a session's file may have none.

    Each subagent's is a recording of its own, and so is each stretch between the agent's own compactions.
    """
    try:
        recordings = _read_any_format(path, _read_json(path, warn))
    except TooDeep as error:
        raise DynctxError(f"{path}: {error}.") from error
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise DynctxError(f"{path} is malformed: {type(error).__name__} {str(error)[:200]}") from error
    return [each for each in recordings if each.steps]


def _read_json(path: Path, warn: Callable[[str], None]) -> list[Any]:
    """Read a file as one JSON document, or else as one on each line. Other lines are skipped, with a warning."""
    text = read_text(path, _LARGEST_FILE)
    try:
        whole = shallow(json.loads, text, _DEEPEST_NESTING)
        return whole if isinstance(whole, list) else [whole]
    except json.JSONDecodeError:
        pass
    documents = []
    skipped = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        try:
            document = shallow(json.loads, line, _DEEPEST_NESTING)
        except json.JSONDecodeError:
            document = None
        if isinstance(document, dict):
            documents.append(document)
        else:
            skipped.append(number)
    if skipped and not documents:
        raise ValueError(f"line {skipped[0]} is not a JSON object, and nor is any other.")
    if skipped:
        warn(f"{path}: skipped {len(skipped)} lines that are not JSON, the first being line {skipped[0]}.")
    return documents


def _read_any_format(path: Path, documents: list[Any]) -> list[Recording]:
    """Tell from the documents which agent wrote them, and read them in its format."""
    first = documents[0] if documents else {}
    kinds = {line.get("type") for line in documents}
    if str(first.get("schema_version")).startswith("ATIF"):
        return [read_atif(path, first)]
    if "messages" in first or "role" in first:
        return [read_mini_swe_agent(path, first.get("messages", documents), first.get("info", {}))]
    if "session_meta" in kinds or "response_item" in kinds:
        return read_codex(path, documents)
    if "response" in kinds or "format" in first:
        return [read_dynctx(path)]
    if "message" in kinds or first.get("type") == "session":
        return read_pi(path, documents)
    if documents and kinds == {None}:
        raise DynctxError(f"{path} holds no run of Claude Code, codex, pi, mini-swe-agent, ATIF or dynctx.")
    return read_claude_code(path, documents)
