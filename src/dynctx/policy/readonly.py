"""Commands that only look. They need no approval, as long as the files that they name may be read."""

import re

from dynctx.policy.commands import Simple

NO_FILES = frozenset("basename dirname echo exit false pwd sleep tr true uname which whoami".split())

# Each program, with the options by which it would write, run something, or read files that we can't see.
_LOOKING = {
    **dict.fromkeys("cat cd cmp cut head ls nl realpath stat tail".split(), ""),
    "du": r"--files0.*",
    "find": r"-(exec|ok|delete|fprint|fls|files0|follow).*|-L",
    "grep": r"-[a-zA-Z]*[Rf].*|--der.*",
    "rg": r"--(pre|hostname-bin|search-zip|follow).*|-[a-zA-Z]*[zLf].*",
    "sort": r"-[a-zA-Z]*[oT].*|--(o|co|files0|te).*",
    "wc": r"--files0.*",
}
_GIT_LOOKING = frozenset("blame describe diff grep log ls-files ls-tree rev-parse shortlog show status".split())
_GIT_ACTING = re.compile(r"--(ou|ext|op|textc|no-index|show-sig|he).*|-[a-zA-Z]*O.*")
_GIT_BRANCH_LISTING = frozenset("-a -r -v -vv --all --list --show-current".split())
_SED_PRINTING = re.compile(r"(\d+|\$)(,(\d+|\$))?p")


def files_looked_at(command: Simple) -> list[str] | None:
    """Return the arguments that may name a file, or None unless the command surely changes nothing."""
    if command.assignments or not command.words:
        return None
    program, *arguments = (word.text for word in command.words)
    if program in NO_FILES:
        return []
    if not all(word.literal for word in command.words) or not _only_looks(program, arguments):
        return None
    return [argument.partition("=")[2] if argument.startswith("-") else argument for argument in arguments]


def _only_looks(program: str, arguments: list[str]) -> bool:
    """Return whether a program is known to change nothing and run nothing with these arguments."""
    match program, arguments:
        case "git", ["--no-pager", *rest]:
            return _only_looks(program, rest)
        case "git", ["branch", *rest]:
            return _GIT_BRANCH_LISTING.issuperset(rest)
        case "git", [verb, *rest]:
            return verb in _GIT_LOOKING and not any(map(_GIT_ACTING.fullmatch, rest))
        case "sed", ["-n", script, *rest]:
            return bool(_SED_PRINTING.fullmatch(script)) and not any(name.startswith("-") for name in rest)
        case "uniq", _:
            return all(re.fullmatch("-[cdui]+", argument) for argument in arguments)
        case "cd", _:
            return len(arguments) == 1 and not arguments[0].startswith("-")
    if program not in _LOOKING:
        return False
    return not any(argument and re.fullmatch(_LOOKING[program], argument) for argument in arguments)
