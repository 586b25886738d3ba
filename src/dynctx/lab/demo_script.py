"""The demo's stand-in for a model. It knows the fix, but must find the failure in what it is sent."""

import re

from dynctx.lab.scripted import Steps

_FRAME = re.compile(r'File "(\w+\.py)", line \d+, in (\w+)')


def fix_the_ticket(prompt: str) -> Steps:
    ticket = yield from _tracker(prompt, "get_ticket", {"id": "SHIP-12"})
    if "./check" not in ticket:
        return "I could not read the ticket."
    skill = prompt
    if "$CTX/skills" in prompt:
        skill = yield "read", {"path": "$CTX/skills/closing-tickets/SKILL.md"}
    if not (resolution := re.search(r"resolution `(\w+)`", skill)):
        return "I could not find how tickets are closed."
    yield "shell", {"command": "./serve", "background": True, "wait": "ready"}
    if not (cause := (yield from _fix_the_check())):
        return "I could not get the check to pass."
    yield from _tracker(prompt, "close_ticket", {"id": "SHIP-12", "resolution": resolution[1], "note": cause})
    return f"Fixed and closed: {cause}"


def _tracker(prompt: str, tool: str, arguments: dict[str, str]) -> Steps:
    if f"mcp__tracker__{tool}" in prompt:
        return (yield f"mcp__tracker__{tool}", arguments)
    yield "grep", {"pattern": f"^{tool.partition('_')[0]}.*ticket", "path": "$CTX/mcp/tracker/index.md"}
    return (yield "mcp", {"server": "tracker", "tool": tool, "arguments": arguments})


def _fix_the_check() -> Steps:
    """Returns the cause, or nothing if it failed."""
    log = yield "shell", {"command": "./check"}
    saved = re.search(r"\$CTX/outputs/\d+\.txt", log)
    failure = re.search(r"^(\d+)\tnot ok", log, re.MULTILINE)
    if saved and failure:
        log = yield "read", {"path": saved[0], "offset": int(failure[1]), "limit": 12}
    elif not _FRAME.search(log):  # The middle is gone, so run it again with a filter, as a good model would.
        log = yield "shell", {"command": "./check | grep -A 11 '^not ok'"}
    if not (frames := _FRAME.findall(log)):
        return ""
    file, function = frames[-1]
    yield "read", {"path": file}
    yield "edit", {"path": file, "old": "grams < limit", "new": "grams <= limit"}
    log = yield "shell", {"command": "./check"}
    if not log.startswith("Exit code 0"):
        return ""
    return f"{function} in {file} left out a parcel that weighs exactly a band's limit."
