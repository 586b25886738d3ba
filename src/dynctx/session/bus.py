"""The stream of a session's events."""

from collections.abc import Callable

from dynctx.events import Charge, Delta, Event, Nested
from dynctx.store.secrets import Secrets


class EventBus:
    """Hands each event to every subscriber, in the order in which they subscribed."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._subscribers: list[Callable[[Event], None]] = []

    def subscribe(self, subscriber: Callable[[Event], None]) -> Callable[[], None]:
        """Call `subscriber` with each event from now on. Returns the function that ends that."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    def emit(self, event: Event) -> None:
        """Keys are taken out here, so that the journal, the model and the front ends see one and the same text."""
        if not isinstance(event, Delta | Charge | Nested):
            event = self._secrets.cleaned(event)
        for subscriber in tuple(self._subscribers):
            subscriber(event)
