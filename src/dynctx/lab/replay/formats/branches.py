"""Follows a log whose lines each name their parent, so that a step after a rewind gets its real history."""

from typing import Any

from dynctx.lab.replay.recording import Recording, Step


class Branches:
    """Adds steps to a recording, each after the step and the messages that lead to its line."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._places: dict[str, tuple[int, tuple[str, ...]]] = {}
        """For each line, the last step before it on its branch, and what has been said since."""
        self._place: tuple[int, tuple[str, ...]] = (0, ())

    def knows(self, line_id: str | None) -> bool:
        return line_id in self._places

    def go_to(self, parent: str | None, *, is_root: bool = False) -> None:
        """Start on a line. One whose parent is unknown follows the line before it, unless it says that it has none."""
        if is_root:
            self._place = (0, ())
        elif parent:
            self._place = self._places.get(parent, self._place)

    def say(self, text: str) -> None:
        if text.strip():
            self._place = (self._place[0], (*self._place[1], text))

    def new_step(self, **fields: Any) -> Step:
        follows, said = self._place
        steps = self.recording.steps
        self.recording.unsent = list(said)
        step = self.recording.new_step(follows=None if follows == len(steps) else follows, **fields)
        self._place = (len(steps), ())
        return step

    def leave(self, line_id: str | None) -> None:
        """Finish a line, so that later ones can name it."""
        if line_id:
            self._places[line_id] = self._place
