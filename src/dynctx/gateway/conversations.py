"""Finds the conversation that a request continues, folds it if that pays, and books its bill."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import aiofiles.os
import xxhash

from dynctx.context.compaction import FOLD, FOLD_EXPLANATION
from dynctx.context.fold import pointers_for, saved_text
from dynctx.context.misses import tokens_missed
from dynctx.events import Charge, Event, KeptOut, Share
from dynctx.gateway.branch import Branch
from dynctx.gateway.formats.base import Format, Json
from dynctx.gateway.ledger import Account, Ledger, saving
from dynctx.gateway.outline import Outline
from dynctx.gateway.records import Record, Records, append_text, gateway_folder
from dynctx.store.secrets import Secrets

_MOST_IN_MEMORY = 64
_MOST_BRANCHES = 4
_QUICKER_THAN_A_THREAD = 3
"""So many new exchanges are taken in on the event loop."""


def folded_files() -> Path:
    """Return the folder under which folded text is saved, for the agent to read."""
    return gateway_folder() / "ctx"


@dataclass
class Turn:
    """One request on its way through."""

    outline: Outline
    conversation: "Conversation"
    branch: Branch
    ledger: Ledger
    began: datetime
    body: Json | None = None
    """What to send, if that is not what the client sent."""
    hidden_before: int = 0
    folds_warm_cache: bool = False
    has_folded: bool = False

    @property
    def hash(self) -> str:
        return self.outline.hashes[-1]


class Conversation:
    """All the requests that begin with the same exchange: their records, their files and their latest branches."""

    def __init__(self, first_hash: str, keys: Secrets) -> None:
        self._keys = keys
        self.records = Records(first_hash)
        self.lock = asyncio.Lock()
        self.latest: Outline | None = None
        self.ledgers: dict[str, Ledger] = {}
        self._folder = folded_files() / first_hash[:10]
        self._branches: list[Branch] = []

    async def branch_for(self, outline: Outline) -> Branch:
        """Return a branch that is up to date with a request."""
        leading = [branch for branch in self._branches if branch.leads_to(outline)]
        if leading:
            branch = max(leading, key=lambda each: len(each.hashes))
            self._branches.remove(branch)
        else:
            await self.records.load()  # Another gateway may have had this conversation since.
            branch = await asyncio.to_thread(Branch, outline, self._keys)
        if len(outline.hashes) - len(branch.hashes) <= _QUICKER_THAN_A_THREAD:
            branch.catch_up(outline, self.records)
        else:
            await asyncio.to_thread(branch.catch_up, outline, self.records)
        if not leading:  # The files may have expired.
            await self._save(branch, {each.step for each in branch.state.conversation.exchanges if each.folded})
        self._branches = [*self._branches[1 - _MOST_BRANCHES :], branch]
        return branch

    async def fold(self, branch: Branch) -> bool:
        """Fold if that pays, and return whether it did. The text is on the disk before any pointer to it is used."""
        if not (parts := branch.parts_to_fold()):
            return False
        conversation = branch.state.conversation
        pointers = await asyncio.to_thread(
            pointers_for, conversation, parts, lambda step: f"$CTX/{_name(branch, step)}"
        )
        if not pointers:
            return False
        await self._save(branch, {pointer.step for pointer in pointers})
        note = "" if branch.has_explained else f"{FOLD_EXPLANATION} In its path, write {self._folder} for $CTX."
        await self.decide(branch, Record(at=branch.hashes[-1], pointers=pointers, note=note))
        return True

    async def decide(self, branch: Branch, record: Record) -> None:
        """Store a record, and apply it if the branch is still where it was made."""
        await self.records.add(record)
        if branch.hashes[-1] == record.at:
            branch.apply(record)
        elif branch in self._branches:  # It has gone on without the record, so it is built anew when next needed.
            self._branches.remove(branch)

    async def _save(self, branch: Branch, steps: set[int]) -> None:
        async def save(step: int) -> None:
            file = self._folder / _name(branch, step)
            text = saved_text(branch.state.conversation.exchanges[step])
            if not (await aiofiles.os.path.exists(file) and await aiofiles.os.path.getsize(file) >= len(text)):
                await append_text(file, text, "w")

        for step in steps:
            await save(step)


def _name(branch: Branch, step: int) -> str:
    """Return the name of a step's file. After a rewind another step may have the same number."""
    return f"{step}-{int(branch.hashes[step], 16) % 10**6}.md"  # Digits take fewer tokens than hexadecimal.


class Conversations:
    """The conversations of one gateway. With `observe`, no request is changed."""

    def __init__(self, root: Path, account: Account, keys: Secrets, *, observe: bool) -> None:
        self._keys = keys
        self._root = root
        self._account = account
        self._observe = observe
        self._recent: OrderedDict[str, Conversation] = OrderedDict()

    async def begin(self, format: Format, body: Json, client_session: str) -> Turn:
        """Decide what to send for a request."""
        outline = Outline.of(format, body, lambda first_hash: self._conversation(first_hash).latest)
        conversation = self._conversation(outline.hashes[0])
        conversation.latest = outline
        name = xxhash.xxh3_64_hexdigest(f"{outline.hashes[0]} {client_session}".encode())[:10]
        if name not in conversation.ledgers:
            conversation.ledgers[name] = Ledger(self._root, name, self._account)
        async with conversation.lock:
            branch = await conversation.branch_for(outline)
            turn = Turn(outline, conversation, branch, conversation.ledgers[name], datetime.now(UTC))
            if self._observe:
                return turn
            turn.hidden_before = branch.tokens_hidden
            is_warm = not branch.state.cache_is_lost(turn.began)
            # Once a request has been answered, later reasoning is bound to it as it was sent.
            is_new = not conversation.records.at(turn.hash)
            try:
                turn.has_folded = is_new and outline.may_be_folded and await conversation.fold(branch)
            except OSError as error:
                self._account.faults.append(f"A fold was not made, as it could not be saved: {error.strerror}.")
            turn.folds_warm_cache = turn.has_folded and is_warm
            turn.body = self._changed(turn)
            return turn

    async def retreat(self, turn: Turn, *, gives_up: bool) -> None:
        """From this request on, leave out the reasoning so far, or with `gives_up` the folds as well."""
        async with turn.conversation.lock:
            await turn.conversation.decide(turn.branch, Record(at=turn.hash, drops_reasoning=True, gives_up=gives_up))
            turn.branch = await turn.conversation.branch_for(turn.outline)
            turn.body = self._changed(turn)

    async def book(self, turn: Turn, billed: Share) -> None:
        """Record what a request was billed."""
        branch = turn.branch
        state = branch.state
        async with turn.conversation.lock:
            usage = state.meter.charge(billed, [], state.prices)
            events: list[Event] = [Charge(usage=usage)]
            if not self._observe and billed.input_tokens:
                events += self._count_saving(turn, billed)
            try:
                await turn.conversation.decide(branch, Record(at=turn.hash, billed=billed, time=turn.began))
            finally:
                await turn.ledger.add(turn.outline.model, *events)

    def _count_saving(self, turn: Turn, billed: Share) -> list[Event]:
        """Add to the account what the request would have cost more unfolded, and return any event for the ledger."""
        state = turn.branch.state
        hidden = turn.branch.tokens_hidden
        read = billed.cache_read_tokens
        if turn.folds_warm_cache:
            read = state.last_usage.input_tokens + turn.hidden_before
        elif read and not turn.has_folded and not tokens_missed(state.last_usage, billed):
            read += hidden
        self._account.folds += turn.has_folded
        self._account.tokens_saved += hidden
        self._account.dollars_saved += saving(billed, hidden, read, state.prices) if hidden else 0
        return [KeptOut(source=FOLD, tokens=max(0, hidden - turn.hidden_before))] if turn.has_folded else []

    def _changed(self, turn: Turn) -> Json | None:
        return turn.branch.request(turn.outline) if len(turn.outline.exchanges) > 1 else None

    def _conversation(self, first_hash: str) -> Conversation:
        conversation = self._recent.pop(first_hash, None) or Conversation(first_hash, self._keys)
        self._recent[first_hash] = conversation
        if len(self._recent) > _MOST_IN_MEMORY:
            self._recent.popitem(last=False)
        return conversation
