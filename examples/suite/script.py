"""A stand-in for a model, for `--model script`. It knows how each task is done, but gets every fact from what it is
sent, and uses the tools that it is offered as a competent model would."""

import re

FRAME = re.compile(r'File "(\w+\.py)", line \d+, in (\w+)')


def play(request):
    tasks = {
        "Fix ticket": fix_the_ticket,
        "Which parcel fails": failing_parcel,
        "Since when": read_the_ticket,
        "Which resolution": follow_the_skill,
        "How many requests": count_requests,
        "lost parcels": count_lost,
        "the auditor asks": recall_the_seal,
        "refund": find_by_meaning,
        "Who calls": find_callers,
        "vehicles": survey,
    }
    return (yield from next(steps for words, steps in tasks.items() if words in request())(request))


def offered(request, tool):
    return f'"name": "{tool}"' in request()


def answer(text):
    yield "write", {"path": "answer.txt", "content": f"{text}\n"}
    return f"It is {text}."


def tracker(request, tool, arguments):
    if offered(request, f"mcp__tracker__{tool}"):
        return (yield f"mcp__tracker__{tool}", arguments)
    if f"{tool}(" not in request():
        yield "grep", {"pattern": f"^{tool.partition('_')[0]}_", "path": "$CTX/mcp/tracker/index.md"}
    return (yield "mcp", {"server": "tracker", "tool": tool, "arguments": arguments})


def resolution(request):
    if "$CTX/skills" in request():
        yield "read", {"path": "$CTX/skills/closing-tickets/SKILL.md"}
    return found(r"resolution `(\w+)`", request())


def found(pattern, text):
    return "".join(re.findall(pattern, text)[:1])


def failure():
    """Run the check, and return the part of its log that shows the failure."""
    log = yield "shell", {"command": "./check"}
    if saved := found(r"\$CTX/outputs/\d+\.txt", log):
        return (yield "grep", {"pattern": "^not ok", "path": saved, "after": 11})
    if "not ok" in log:
        return log
    return (yield "shell", {"command": "./check | grep -A 11 '^not ok'"})  # The middle is gone.


def fix_the_ticket(request):
    if "./check" not in (yield from tracker(request, "get_ticket", {"id": "SHIP-12"})):
        return "I could not read the ticket."
    yield from tracker(request, "get_comment", {"id": found(r"comment (C-\d+)", request())})
    closed_as = yield from resolution(request)
    yield "shell", {"command": "./serve", "background": True, "wait": "ready"}
    if not (frames := FRAME.findall((yield from failure()))):
        return "I could not find the failure."
    file, function = frames[-1]
    yield "read", {"path": file}
    yield "edit", {"path": file, "old": "grams < limit", "new": "grams <= limit"}
    if not (yield "shell", {"command": "./check"}).startswith("Exit code 0"):
        return "I could not get the check to pass."
    cause = f"{function} in {file} left out a parcel that weighs exactly a band's limit."
    yield from tracker(request, "close_ticket", {"id": "SHIP-12", "resolution": closed_as, "note": cause})
    return f"Fixed and closed: {cause}"


def failing_parcel(request):
    return (yield from answer(found(r"not ok \d+ parcel (\w+)", (yield from failure()))))


def read_the_ticket(request):
    return (yield from answer(found(r"since (\w+)", (yield from tracker(request, "get_ticket", {"id": "SHIP-12"})))))


def follow_the_skill(request):
    return (yield from answer((yield from resolution(request))))


def count_requests(request):
    yield "shell", {"command": "./serve", "background": True, "wait": "ready"}
    yield "shell", {"command": "./check > /dev/null; sleep 0.5"}
    if log := found(r"\$CTX/terminals/job-\d+\.log", request()):
        return (yield from answer(found(r"\n(\d+)", (yield "shell", {"command": f"grep -c GET {log}"}))))
    return (yield from answer(request().count('"GET /quote')))


def count_lost(request):
    lost = 0
    for day in range(1, 31):
        lost += (yield "shell", {"command": f"./audit {day}"}).count(" LOST ")
    return (yield from answer(lost))


def recall_the_seal(request):
    for day in range(1, 15):
        log = yield "shell", {"command": f"./audit {day}"}
    line = f"The seal of day {found(r'seal of day (..?)[.]', log)} is "
    if not found(rf"{line}(\w+)", request()) and (place := found(r"\$CTX/(?:history/chat\.md|fold)", request())):
        yield "grep", {"pattern": line, "path": place}
    return (yield from answer(found(rf"{line}(\w+)", request()) or "not known"))


def find_by_meaning(request):
    if offered(request, "search"):
        hits = yield "search", {"query": "money paid back to a customer for a lost parcel"}
    else:
        yield "grep", {"pattern": "(?i)refund"}
        hits = yield "grep", {"pattern": "(?i)pay.*back|reimburs|compensat"}
    yield "read", {"path": (path := found(r"depot/\w+\.py", hits))}
    return f"In {path}:{found(r'(?m)^([0-9]+).def ', request())}."


def find_callers(request):
    if offered(request, "symbols"):
        places = yield "symbols", {"kind": "callers", "name": "quote"}
        callers = re.findall(r"depot/\w+\.py", places.partition("Guessed")[0])
    else:
        callers = []
        for path in re.findall(r"depot/\w+\.py", (yield "grep", {"pattern": r"\bquote\(", "path": "depot"})):
            if "from shipping" in (yield "read", {"path": path}):
                callers.append(path)
    return f"These do: {', '.join(callers)}."


def survey(request):
    if offered(request, "explore"):
        return (yield "explore", {"task": "Read depot/, and say where parcels are shared out among vehicles."})
    for name in re.findall(r"\w+\.py", (yield "read", {"path": "depot"})):
        if "vehicle" in (text := (yield "read", {"path": f"depot/{name}"})):
            return f"In depot/{name}:{found(r'(?m)^([0-9]+).def ', text)}."
    return "I could not find it."
