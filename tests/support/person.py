"""Someone at an interactive session, who answers its questions."""

from contextlib import asynccontextmanager

from support import ANTHROPIC

from dynctx.harness.approvals import Answer
from dynctx.harness.interactive import Interactive


class Person:
    def __init__(self, project, provider):
        self.project = project
        self.provider = provider
        self.asked = []
        self.answer = Answer("once")

    @asynccontextmanager
    async def session(self, **options):
        async def ask(question):
            self.asked.append(question)
            return self.answer

        async with Interactive(self.project, ask, **{"model": ANTHROPIC, "mode": "full", **options}) as self.talk:
            yield self.talk

    async def turn(self, text, *replies):
        self.provider.play(*replies)
        result = await self.talk.send(self.talk.compose(text, {}))
        assert result.status == "done", result.reason
        return result

    async def undo(self, *, redo=False):
        undo = await self.talk.preview_undo(redo=redo)
        await self.talk.undo(undo)
        return undo.files
