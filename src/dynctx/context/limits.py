"""What a model can take in."""

from dataclasses import dataclass

_PAGE_BYTES = 40_000


@dataclass(frozen=True)
class ModelLimits:
    """The sizes that results are held to. They shrink with the window, so that one result never fills it."""

    takes_images: bool
    window: int
    """In tokens."""
    inline_chars: int
    """The longest result that is sent whole."""
    page_bytes: int
    """The longest page of a tool that pages its own results."""

    @property
    def asked_chars(self) -> int:
        """The longest output that is sent whole if the model asked to see it, as with `cat` or `sed -n`."""
        return max(self.inline_chars, min(3 * self.inline_chars, self.page_bytes))

    @classmethod
    def sized(cls, window: int, inline_chars: int, *, takes_images: bool) -> "ModelLimits":
        return cls(takes_images, window, min(inline_chars, window // 2), min(_PAGE_BYTES, window * 3 // 5))

    def within(self, window: int) -> "ModelLimits":
        """Return the limits for a window that has turned out to be smaller."""
        return ModelLimits.sized(min(window, self.window), self.inline_chars, takes_images=self.takes_images)
