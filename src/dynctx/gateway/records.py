"""What the gateway remembers of a conversation, on disk, so that it can repeat a folded prefix after a restart.

DYNCTX_HOME/gateway/<hash of the first exchange>.jsonl has a line for each decision and each bill. No text of the
conversation is in it but the pointers, and no key.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

import aiofiles
import aiofiles.os
from pydantic import BaseModel, ValidationError

from dynctx.config.paths import home, owner_only
from dynctx.events import Pointer, Share


class Record(BaseModel):
    """Something that holds for every request which continues the one with the hash `at`."""

    version: Literal[1] = 1
    at: str
    pointers: list[Pointer] = []
    note: str = ""
    drops_reasoning: bool = False
    gives_up: bool = False
    """Whether the provider refused what we made of the request, so that it is sent unfolded from here on."""
    billed: Share | None = None
    time: datetime | None = None


def gateway_folder() -> Path:
    return home() / "gateway"


async def append_text(file: Path, text: str, mode: Literal["a", "w"] = "a") -> None:
    """Write to a file that only its owner can read, on a thread, so that no other conversation waits for the disk."""
    await aiofiles.os.makedirs(file.parent, mode=0o700, exist_ok=True)
    async with aiofiles.open(file, mode, encoding="utf-8", errors="replace", opener=owner_only) as stream:
        await stream.write(text)


class Records:
    """The records of all the conversations that begin alike."""

    def __init__(self, first_hash: str) -> None:
        self._file = gateway_folder() / f"{first_hash}.jsonl"
        self._by_hash: defaultdict[str, list[Record]] = defaultdict(list)

    async def load(self) -> None:
        self._by_hash.clear()
        with suppress(FileNotFoundError):
            async with aiofiles.open(self._file, "rb") as stream:
                for line in (await stream.read()).splitlines():
                    with suppress(ValidationError):  # A line that a crash has torn.
                        record = Record.model_validate_json(line)
                        self._by_hash[record.at].append(record)

    def at(self, request_hash: str) -> list[Record]:
        return self._by_hash.get(request_hash, [])

    async def add(self, record: Record) -> None:
        """Store a record. It counts only once it is on the disk."""
        await append_text(self._file, f"\n{record.model_dump_json(exclude={'billed'} if not record.billed else None)}")
        self._by_hash[record.at].append(record)
