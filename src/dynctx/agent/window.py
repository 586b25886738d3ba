"""Learning the model's real window: from a local server, from a refusal, or from a count that is too low."""

from dynctx.context.limits import ModelLimits
from dynctx.events import Image, Notice
from dynctx.ledger.estimate import IMAGE_TOKENS
from dynctx.providers.errors import explain, has_too_many_tokens, stated_window
from dynctx.providers.local import COMFORTABLE_WINDOW, HOW_TO_RAISE
from dynctx.providers.registry import ModelConnection
from dynctx.session.session import Session

_SMALLEST_WINDOW = 2048
_LEAST_MISSING_TOKENS = 2000


class WindowKeeper:
    """Keeps a session's limits within what one model turns out to take, and tells the user of each change."""

    def __init__(self, session: Session, connection: ModelConnection) -> None:
        self._session = session
        self._connection = connection
        self._advice = HOW_TO_RAISE.get(connection.model.system, "")
        self._has_asked = False
        self._is_served_window = False
        self._has_told_of_undercount = False

    async def ask_server(self) -> None:
        """Ask a local server for its window, once. The `context_window` setting can only lower it."""
        if self._has_asked:
            return
        served = await self._connection.served_window()
        self._has_asked = True
        if not served:
            return
        self._is_served_window = True
        session = self._session
        window = min(served, self._connection.window_setting or served)
        takes_images = self._connection.takes_images
        session.state.limits = ModelLimits.sized(window, session.settings.inline_chars, takes_images=takes_images)
        if served < (self._connection.window_setting or COMFORTABLE_WINDOW):
            text = f"The server gives this model a window of only {served:,} tokens, so dynctx keeps within that."
            session.emit(Notice(text=f"{text} {self._advice}", window=window))

    def learn_from_overflow(self, error: Exception) -> None:
        """Tell the user, and from now on keep within the window that a refusal has shown."""
        if has_too_many_tokens(error):
            self._shrink(stated_window(error) or self._session.state.size(), "The prompt was too long.")
        else:
            self._session.emit(Notice(text=f"The request was too large, so it is summarised. {explain(error)}"))

    def learn_from_count(self, counted: int) -> bool:
        """Tell the user if the provider counted under half of what was sent. Return whether the window has shrunk.

        Some servers drop what doesn't fit without a word. But a gateway may also leave cached tokens out of its
        count, so the window is lowered only where it was a guess.
        """
        if not self._connection.route or not counted or not (sent := self._undercounted_size(counted)):
            return False
        text = f"The provider counted {counted:,} tokens of about {sent:,}, so it may have dropped part of the context."
        likely_window = max(_SMALLEST_WINDOW, 1 << (counted - 1).bit_length())
        is_a_guess = not (self._connection.is_window_known or self._is_served_window)
        if is_a_guess and likely_window < self._session.limits.window:
            self._shrink(likely_window, text)
            return True
        if not self._has_told_of_undercount:
            self._has_told_of_undercount = True
            self._session.emit(Notice(text=f"{text} If its window is smaller, set `context_window`. {self._advice}"))
        return False

    def _undercounted_size(self, counted: int) -> int | None:
        """Return our estimate of the last request's text, if `counted` is far below it."""
        state = self._session.state
        sent = sum(piece.estimate for piece in state.meter.window.pieces if piece.source != "thinking")
        if sent < 2 * counted:
            return None
        for exchange in state.conversation.exchanges:  # Providers differ too much in how they count images.
            sent -= IMAGE_TOKENS * sum(len(result.images) for result in exchange.results.values())
            sent -= IMAGE_TOKENS * sum(isinstance(item, Image) for group in exchange.texts for item in group)
        return sent if sent > max(2 * counted, counted + _LEAST_MISSING_TOKENS) else None

    def _shrink(self, window: int, cause: str) -> None:
        state = self._session.state
        state.limits = state.limits.within(window)
        text = f"{cause} Taking the window to be {state.limits.window:,} tokens. {self._advice}"
        self._session.emit(Notice(text=text.strip(), window=state.limits.window))
