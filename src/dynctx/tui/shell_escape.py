"""This module runs the user's own `!command` and shows its output."""

import asyncio
from pathlib import Path

from dynctx.terminals.user_shell import UserShell
from dynctx.tui.ports import Screen
from dynctx.tui.render.calls import CallBlock
from dynctx.tui.session_thread import SessionThread


class ShellEscape:
    """One command of the user's. It starts when this object is made."""

    def __init__(self, command: str, shell: UserShell, screen: Screen, thread: SessionThread) -> None:
        self.block = CallBlock("!", command, shows_output=True)
        self.block.unfolded = True
        self.block.live = shell.output
        self._screen = screen
        screen.say(self.block)
        self._task: asyncio.Task[tuple[int | None, Path]] = asyncio.create_task(thread.do(shell.run(command)))

    def cancel(self) -> None:
        self._task.cancel()

    async def wait(self) -> None:
        """Wait until the command has ended or is cancelled, and show how it ended."""
        await asyncio.wait([self._task])
        block = self.block
        block.follow_output()
        if self._task.cancelled():
            block.finish("interrupted", block.result)
        else:
            code, log = self._task.result()
            ending = f"Exit code {code}. The model can read it in $CTX/terminals/{log.name}"
            block.finish("failed" if code else "success", f"{block.result.rstrip()}\n{ending}")
        self._screen.transcript.catch_up()
