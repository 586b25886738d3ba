"""The demo's stand-in for a model. It knows the fix, but must find the failure in what it is sent."""

import re

from dynctx.lab.scripted import Steps

_FRAME = re.compile(r'File "(\w+\.py)", line \d+, in (\w+)')


def fix_the_check(_: str) -> Steps:
    log = yield "shell", {"command": "./check"}
    saved = re.search(r"\$CTX/outputs/\d+\.txt", log)
    failure = re.search(r"^(\d+)\tnot ok", log, re.MULTILINE)
    if saved and failure:
        log = yield "read", {"path": saved[0], "offset": int(failure[1]), "limit": 12}
    elif not _FRAME.search(log):  # The middle is gone, so run it again with a filter, as a good model would.
        log = yield "shell", {"command": "./check | grep -A 11 '^not ok'"}
    if not (frames := _FRAME.findall(log)):
        return "I could not find the failure."
    file, function = frames[-1]
    yield "read", {"path": file}
    yield "edit", {"path": file, "old": "grams < limit", "new": "grams <= limit"}
    log = yield "shell", {"command": "./check"}
    if not log.startswith("Exit code 0"):
        return "The check still fails."
    return f"Fixed: {function} in {file} left out a parcel that weighs exactly a band's limit."
