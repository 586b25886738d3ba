"""Each conversation's bill, in a journal that `dynctx usage` reads, and the sums for a whole run of the gateway."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dynctx.events import Charge, Event, RunStarted, SessionStarted, Share
from dynctx.gateway.records import append_text
from dynctx.ledger.prices import PriceList
from dynctx.ledger.totals import Totals
from dynctx.store.sessions import gateway_session
from dynctx.text import counted, dollars


@dataclass
class Account:
    """What has gone through a gateway since it started."""

    totals: Totals = field(default_factory=Totals)
    folds: int = 0
    tokens_saved: int = 0
    dollars_saved: float = 0
    faults: list[str] = field(default_factory=list)
    """What went wrong on our side. The requests were still sent."""
    provider_failed: bool = False
    """Whether the latest request to a model got no answer, or an error that is not the client's fault."""
    waiting_since: float | None = None
    """When the latest request to a model was sent, on the monotonic clock, if its answer has not ended."""
    watch: Callable[[Event], None] = lambda event: None
    """Is told of each bill and each fold."""

    def sentences(self) -> list[str]:
        usage = self.totals.usage()
        if not usage.requests:
            return ["No request to a model came through the gateway.", *self.faults]
        lines = [
            f"{counted(usage.requests, 'request')} sent {usage.input_tokens:,} input tokens "
            f"({usage.cache_read_tokens:,} from the cache) and got {usage.output_tokens:,}. "
            f"Billed: {dollars(usage.cost)}."
        ]
        if self.tokens_saved:
            price = ""
            if usage.cost is not None:
                price = (
                    f", and {'saved' if self.dollars_saved >= 0 else 'cost'} about {dollars(abs(self.dollars_saved))}"
                )
            lines.append(f"Folding kept about {self.tokens_saved:,} input tokens from being sent{price}.")
        if usage.unmeasured_requests:
            lines.append(f"The provider reported no usage for {usage.unmeasured_requests} of them.")
        return [*lines, *dict.fromkeys(self.faults)]


def saving(billed: Share, hidden: int, unfolded_read: int, prices: PriceList) -> float:
    """Return how much more a request would have cost with its `hidden` tokens, and `unfolded_read` from the cache."""
    total = billed.input_tokens + hidden
    read = min(total, unfolded_read)
    written = total - read if billed.cache_write_tokens else 0
    unfolded = prices.cost(Share(input_tokens=total, cache_read_tokens=read, cache_write_tokens=written))
    real = prices.cost(billed)
    return unfolded[0] - real[0] if unfolded and real else 0


class Ledger:
    """One conversation's journal. It has bills, and none of the conversation's text."""

    def __init__(self, root: Path, name: str, account: Account) -> None:
        self._folder = gateway_session(root, name)
        self._root = root
        self._account = account
        self._model: str | None = None

    async def add(self, model: str, *events: Event) -> None:
        session = self._folder.id
        opening: list[Event] = []
        if self._model is None:
            opening.append(SessionStarted(session=session, cwd=str(self._root)))
        if model != self._model:
            opening.append(RunStarted(session=session, model=model, mode="gateway", strategies={}))
        self._model = model
        for event in events:
            self._account.watch(event)
            if isinstance(event, Charge):
                self._account.totals.observe(event)
        await append_text(
            self._folder.journal, "".join(f"{event.model_dump_json()}\n" for event in (*opening, *events))
        )
