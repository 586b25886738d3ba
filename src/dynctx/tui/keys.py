"""This module makes keys that arrive together, as over a slow link, take effect in the order typed.

Left alone, Textual types a letter in the widget but runs a binding, such as Backspace's, later and in the app.
"""

import asyncio
from contextlib import suppress

from textual import events
from textual.widget import Widget
from textual.widgets import Input

_MOST_SECONDS = 1.0
"""A widget that is removed meanwhile never answers."""


async def handled_by(widget: Widget) -> None:
    """Wait until `widget` has handled every message that it was sent."""
    done = asyncio.Event()
    if widget.call_later(done.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(_MOST_SECONDS):
                await done.wait()


async def run_own_binding(widget: Widget, event: events.Key) -> None:
    """If `widget` itself binds this key, run the action now and not later in the app."""
    if not event.is_printable and (bound := widget.screen.active_bindings.get(event.key)) and bound.node is widget:
        event.stop()
        event.prevent_default()
        await widget.run_action(bound.binding.action)


class LineInput(Input):
    """A one-line input whose editing keys keep their order among the letters."""

    async def _on_key(self, event: events.Key) -> None:
        await run_own_binding(self, event)
