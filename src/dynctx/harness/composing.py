"""Turns what a person types into a message: its `@files`, its pastes, and the command or skill that it asks for."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from dynctx.agent.user_input import UserInput
from dynctx.config.extensions import PromptCommand
from dynctx.foreign.extensions import command_variables, find_commands, skill_as_command
from dynctx.harness.commands import COMMAND_LINE, Expansion, expand, refuse_unknown, trust_in
from dynctx.harness.mentions import add_mentions
from dynctx.previews.preview import preview
from dynctx.session.session import Session
from dynctx.skills.skill import Skill
from dynctx.strategies.base import Strategy
from dynctx.strategies.skills import SkillUser
from dynctx.tools.shell import shell


class Composer:
    """Composes the messages of one session. The commands' files are read anew each time, so an edit counts at once."""

    def __init__(self, session: Session, strategies: Sequence[Strategy]) -> None:
        self._session = session
        self.skills: dict[str, Skill] = next((each.skills for each in strategies if isinstance(each, SkillUser)), {})

    def commands(self) -> dict[str, PromptCommand]:
        session = self._session
        return find_commands(session.root, session.settings, session.policy.concealer()).items

    def descriptions(self) -> dict[str, str]:
        """Return what each command and skill is for, by name."""
        described = {name: command.description for name, command in self.commands().items()}
        return described | {name: skill.description for name, skill in self.skills.items()}

    def compose(self, text: str, pastes: Mapping[str, str], built_in: Sequence[str] = ()) -> UserInput:
        """Build a message. `built_in` has the front end's own commands, to suggest for a mistyped one."""
        message = UserInput(text)
        add_mentions(self._session, message, text)
        for label, paste in pastes.items():
            message.add_text(self._session, io.BytesIO(paste.encode(errors="replace")), label)
        if line := COMMAND_LINE.fullmatch(text):
            self._add_command(message, line[1], line[2] or "", built_in)
        return message

    def _add_command(self, message: UserInput, typed: str, arguments: str, built_in: Sequence[str]) -> None:
        """Have the message filled in when its turn begins, as a command may first run others."""
        session = self._session
        commands = self.commands()
        known = [*self.skills, *commands]
        if not (name := _meant(typed, known)):
            refuse_unknown(typed, [*built_in, *known])
            return
        folder = ""
        place: Callable[[str], None]
        if skill := self.skills.get(name):
            command = skill_as_command(skill.name, skill.file, session.settings)
            copy = session.context.path / "skills" / name
            folder = str(copy if copy.exists() else skill.file.parent)
            start = session.files.display_path(copy if copy.exists() else skill.file.parent)
            heading = f"The user asks for the skill {name}. Its paths start at {start}/."
            place = lambda text: message.add_note(f"{heading}\n\n{text}")  # noqa: E731
        else:
            command = commands[name]
            message.typed = message.text
            place = partial(setattr, message, "text")
        if command.ignored:
            message.notices.append(f"/{name} sets {', '.join(command.ignored)}, which dynctx does not use.")
        variables = command_variables(session.root, folder, session.id, session.settings.effort)
        message.complete = partial(self._complete, message, command, expand(command, arguments, variables), place)

    async def _complete(
        self, message: UserInput, command: PromptCommand, expansion: Expansion, place: Callable[[str], None]
    ) -> None:
        session = self._session
        if command.allow and trust_in(command, session.root).is_granted():
            session.policy.allow_for_turn(command.allow)
        elif command.allow:
            message.notices.append(f"Ignoring the allowed tools of /{command.name} until you run `dynctx trust`.")
        add_mentions(session, message, " ".join(expansion.texts), is_typed=False)
        place(expansion.joined([await self._output_of(script) for script in expansion.scripts]) or f"/{command.name}")

    async def _output_of(self, script: str) -> str:
        """Run a command's shell command as the model's would be run, under policy and in the sandbox."""
        session = self._session
        if session.project.checkpoints:
            await session.project.checkpoints.saved()
        result = await shell.function(session, script)
        text = result if isinstance(result, str) else preview(result, session.files.display_path, is_log=True)
        return text.removeprefix("Exit code 0.\n").removeprefix("Exit code 0. ")


def _meant(typed: str, known: Sequence[str]) -> str | None:
    """Return the name that was typed, in any letter case, or the only one in a subfolder that ends so."""
    if typed in known:
        return typed
    typed = re.sub("^(project|user|prompts):", "", typed)  # The other tools' prefixes, which also get past a built-in.
    same = [name for name in known if name.lower() == typed.lower()]
    same = same or [name for name in known if name.lower().endswith(f":{typed.lower()}")]
    return same[0] if len(set(same)) == 1 else None
