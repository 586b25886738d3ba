"""`skills`: names and descriptions in the prompt, and the rest in `$CTX/skills`."""

import asyncio
import shutil
from typing import Any

from dynctx.events import Event, KeptOut, Notice
from dynctx.ledger.estimate import estimate_tokens
from dynctx.skills.library import copy_skill, find_skills
from dynctx.skills.skill import Skill
from dynctx.store.names import safe_names
from dynctx.strategies.base import BuiltIn, Strategy, fitting

INSTRUCTIONS = "When a task fits a skill, first read $CTX/skills/NAME/SKILL.md. Its paths start at that folder."
MORE = "{count} more are in $CTX/skills/index.md: grep it before any specialised task."

_BY_REQUEST = " (only when the user names it)"
_BUDGET = 800
_DESCRIPTION_CHARS = 400


class SkillUser(BuiltIn):
    """Finds the skills, for the strategy and for its control."""

    name = "skills"

    def __init__(self) -> None:
        self.skills: dict[str, Skill] = {}
        """The skills, by the name of their folder in `$CTX`."""

    def load(self) -> list[str]:
        """Find the skills, and return what is wrong with those that could not be loaded."""
        library = find_skills(self.session.root, isolated=self.session.settings.isolated)
        names = safe_names(skill.name for skill in library.skills)
        self.skills = {names[skill.name]: skill for skill in library.skills if not self._is_denied(skill)}
        return library.problems

    def _is_denied(self, skill: Skill) -> bool:
        return bool(self.session.policy.guards.deny.for_text("skill", skill.name))

    async def start(self) -> None:
        for problem in await asyncio.to_thread(self.load):
            self.session.emit(Notice(text=f"Skill not loaded: {problem}"))

    def offered(self) -> dict[str, Skill]:
        """Return the skills that the model may pick without the user naming them."""
        return {name: skill for name, skill in self.skills.items() if not skill.by_request_only}


class Skills(SkillUser):
    """Copies the skills to `$CTX/skills`, and lists them in the prompt."""

    _counted = False

    def control(self) -> Strategy:
        return BodiesInPrompt()

    def observe(self, event: Event) -> None:
        if isinstance(event, KeptOut) and event.source == self.name:
            self._counted = True

    def load(self) -> list[str]:
        """Find the skills, copy them to `$CTX/skills` with an index, and return what went wrong."""
        problems = super().load()
        shutil.rmtree(self.session.context.folder(self.name))
        folder = self.session.context.folder(self.name)
        conceals = self.session.policy.concealer()
        for name, skill in list(self.skills.items()):
            try:
                if conceals(skill.file):
                    raise PermissionError("a deny rule covers it")
                copy_skill(skill, folder / name, conceals)
                self.session.files.copies[folder / name] = skill.file.parent
            except OSError as error:
                problems.append(f"{skill.file}:1: {error}")
                del self.skills[name]
        lines = (
            f"{name}: {skill.description}{_BY_REQUEST if skill.by_request_only else ''}\n"
            for name, skill in self.skills.items()
        )
        (folder / "index.md").write_text("".join(lines), "utf-8", "replace")
        return problems

    async def before_step(self) -> None:
        if self._counted:
            return
        tokens = sum(estimate_tokens(skill.body) for skill in self.offered().values())
        if tokens:
            self.session.emit(KeptOut(source=self.name, tokens=tokens))

    def get_instructions(self) -> str | None:
        """List descriptions while they fit the budget, then bare names, then a count."""
        if not self.skills:
            return None
        offered = self.offered()
        budget = min(_BUDGET, self.session.limits.window // 20)
        described = [f"- {name}: {_shortened(skill.description)}" for name, skill in offered.items()]
        if estimate_tokens("\n".join(described)) > budget:
            described = fitting(described, budget * 2 // 3)
        named = fitting(list(offered)[len(described) :], budget - estimate_tokens("\n".join(described)))
        rest = len(self.skills) - len(described)
        lines = [INSTRUCTIONS, *described]
        if rest:
            more = MORE.format(count=rest)
            if named:
                more += f" Among them: {', '.join(named)}"
            lines.append(more)
        return "\n".join(lines)


class BodiesInPrompt(SkillUser):
    """Puts every skill's whole text in the prompt, as the control for `Skills`."""

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return False

    def get_instructions(self) -> str | None:
        display_path = self.session.files.display_path
        sections = [
            f"## {skill.name} (in {display_path(skill.file.parent)})\n{skill.description}\n\n{skill.body}"
            for skill in self.offered().values()
        ]
        return "\n\n".join(["When a task fits one of these skills, follow it.", *sections]) if sections else None


def _shortened(text: str) -> str:
    return text if len(text) <= _DESCRIPTION_CHARS else f"{text[:_DESCRIPTION_CHARS].rsplit(' ', 1)[0]}…"
