"""Starting the user's shell as usual, plus one hook that reports each command's exit code, folder and text."""

import os
import shlex
from pathlib import Path

_REPORT = r"printf '\033]7717;%s;%s\037%s\007'"

_BASH = f"""
[[ -r ~/.bashrc ]] && . ~/.bashrc
__dynctx_report() {{
    local code=$? entry command=
    entry=$(HISTTIMEFORMAT= builtin history 1)
    [[ $entry != "${{__dynctx_entry-}}" && $entry =~ ^\\ *[0-9]+[*\\ ]+(.*) ]] && command=${{BASH_REMATCH[1]}}
    __dynctx_entry=$entry
    {_REPORT} "$code" "$PWD" "$command"
    return "$code"
}}
PROMPT_COMMAND="__dynctx_report${{PROMPT_COMMAND:+$'\\n'$PROMPT_COMMAND}}"
"""

# zsh reads this in the place of the user's .zshenv, and then their other files from the restored ZDOTDIR.
_ZSH = f"""
[[ -r ${{ZDOTDIR:-$HOME}}/.zshenv ]] && . "${{ZDOTDIR:-$HOME}}/.zshenv"
__dynctx_note() {{ __dynctx_command=$1 }}
__dynctx_report() {{ {_REPORT} "$?" "$PWD" "${{__dynctx_command-}}"; __dynctx_command= }}
preexec_functions+=(__dynctx_note)
precmd_functions+=(__dynctx_report)
"""

_FISH = f"""
function __dynctx_report --on-event fish_postexec
    {_REPORT} $status $PWD $argv[1]
end
{_REPORT} 0 $PWD ''
"""


def hooked_shell(shell: str, scratch: Path) -> tuple[list[str], dict[str, str]]:
    """Return the command and the extra variables that start `shell` with our hook.

    A shell other than bash, zsh or fish gets no hook, so it is recorded without exit codes.
    """
    match Path(shell).name:
        case "bash":
            (scratch / "bashrc").write_text(_BASH)
            return [shell, "--rcfile", str(scratch / "bashrc")], {}
        case "zsh":
            own = os.environ.get("ZDOTDIR")
            restore = f"ZDOTDIR={shlex.quote(own)}" if own else "unset ZDOTDIR"
            (scratch / ".zshenv").write_text(restore + _ZSH)
            return [shell], {"ZDOTDIR": str(scratch)}
        case "fish":
            return [shell, "--init-command", _FISH], {}
    return [shell], {}
