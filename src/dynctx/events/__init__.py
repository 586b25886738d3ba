"""Defines the typed events of a session.

Front ends subscribe to them, and the journal stores all but `Delta` and `Nested`. What the model is sent,
the ledger and every export are computed from the stored ones, so these classes are the journal's format:
an event, or a field with a default, may be added, and any other change needs a new `JOURNAL_FORMAT` and a migration.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import count
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

__all__ = [
    "Call",
    "Charge",
    "ChecklistSet",
    "Checkpoint",
    "Delta",
    "Denial",
    "Edited",
    "Event",
    "FileSeen",
    "Folded",
    "Image",
    "KeptOut",
    "Nested",
    "Note",
    "Notice",
    "OutputOpened",
    "Part",
    "Pointer",
    "PromptSet",
    "Response",
    "Result",
    "Retry",
    "Rewound",
    "RunStarted",
    "Section",
    "SessionStarted",
    "Share",
    "SourceShare",
    "Summarised",
    "Text",
    "Thinking",
    "ToolResult",
    "ToolStarted",
    "Usage",
    "UserMessage",
]

JOURNAL_FORMAT = 1

Outcome = Literal["success", "failed", "denied", "interrupted"]
ToolKind = Literal["read", "search", "edit", "execute", "think", "other"]
"""What sort of work a tool does, in the Agent Client Protocol's words."""
Status = Literal["done", "max_steps", "max_cost", "timeout", "interrupted", "error"]


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Share(_Data):
    """Counts tokens and dollars. `input_tokens` includes the cached ones; `cost` is None without a known price."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = 0.0


class SourceShare(Share):
    """One source's estimated part of the provider's totals, and what it kept out of the context."""

    kept_out_tokens: int = 0


class Usage(Share):
    """The provider's totals, with estimated shares that sum to them."""

    requests: int = 0
    unmeasured_requests: int = 0
    """Requests for which the provider reported no usage. They add nothing to the totals."""
    by_source: dict[str, SourceShare] = {}
    shares_are_estimates: Literal[True] = True


class _Part(_Data):
    """A part of a model's message. The provider's marks on it must go back with it unchanged."""

    item_id: str | None = None
    provider: str | None = None
    details: dict[str, Any] | None = None


class Text(_Part):
    """Words that the model wrote for the user."""

    kind: Literal["text"] = "text"
    text: str


class Thinking(_Part):
    """The model's reasoning, with the provider's signature for it if there is one."""

    kind: Literal["thinking"] = "thinking"
    text: str
    signature: str | None = None


class Call(_Part):
    """The model's request to run a tool."""

    kind: Literal["call"] = "call"
    id: str
    name: str
    arguments: str
    """JSON exactly as the model wrote it, which may be invalid."""
    source: str
    """Who is charged for the call and its result."""
    tool_kind: str | None = None
    """Set for a tool that pydantic-ai itself understands, such as its tool search. The result is then JSON."""


Part = Annotated[Text | Thinking | Call, Field(discriminator="kind")]


def keyed_parts(parts: Iterable[Part]) -> Iterator[tuple[str, Part]]:
    """Yield each part with the key by which a `Pointer` names it.

    The key of a call's result is `result:` and the call's id.
    """
    text_numbers = count()
    for part in parts:
        if isinstance(part, Call):
            yield f"call:{part.id}", part
        elif isinstance(part, Text):
            yield f"text:{next(text_numbers)}", part
        else:
            yield "thinking", part


class Pointer(_Data):
    """The short text that is sent in the place of a folded part, which `step` and `key` identify."""

    step: int
    key: str
    text: str
    """For a call, its arguments as JSON."""


class Image(_Data):
    """An image that the user attached or a tool returned."""

    media_type: str
    base64: str


class Section(_Data):
    """A piece of the system prompt or of what follows a summary, or one tool's definition as JSON."""

    source: str
    text: str


class Denial(_Data):
    """A call that policy, a hook or the user did not allow."""

    tool: str
    subject: str
    reason: str


class _Event(_Data):
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class SessionStarted(_Event):
    """The journal's first line."""

    type: Literal["session"] = "session"
    format: int = JOURNAL_FORMAT
    session: str
    cwd: str


class RunStarted(_Event):
    """A run has begun, with this model, mode and strategies."""

    type: Literal["run"] = "run"
    session: str
    model: str
    base_url: str | None = None
    mode: str
    strategies: dict[str, bool]
    """Each strategy's name, and whether it is on rather than replaced by its control."""


class PromptSet(_Event):
    """What every request starts with from here on. A second one breaks the prefix, as a compaction does."""

    type: Literal["prompt"] = "prompt"
    model: str
    strategies: dict[str, bool]
    instructions: list[Section]
    tools: list[Section]
    keeps_reasoning: bool = False
    """Whether this model needs its earlier reasoning even after the history has been shortened."""


class UserMessage(_Event):
    """The user has sent a message."""

    type: Literal["user"] = "user"
    text: str
    images: list[Image] = []
    typed: str | None = None
    """The command that the user typed, if `text` is what it expands to."""


class ChecklistSet(_Event):
    """The model's checklist, `$CTX/todo.md`, now reads so."""

    type: Literal["checklist"] = "checklist"
    text: str


class Note(_Event):
    """Text that the harness appends for the model."""

    type: Literal["note"] = "note"
    source: str
    text: str
    topic: str | None = None
    """Notes on one topic supersede each other, so one that repeats the last is not sent."""


class Response(_Event):
    """A whole message from the model, or the text that had arrived when the user interrupted it."""

    type: Literal["response"] = "response"
    parts: list[Part]
    model: str | None = None
    provider: str | None = None

    @property
    def is_step(self) -> bool:
        """Whether this counts as a step. A message with nothing but thinking can't be sent back, so it does not."""
        return any(not isinstance(part, Thinking) for part in self.parts)


class Charge(_Event):
    """The bill for one request, a failed one included."""

    type: Literal["usage"] = "usage"
    usage: Usage
    aside: bool = False
    """Whether the request was made outside the conversation's steps, as the request for a summary is."""
    model: str | None = None
    """A subagent's model. Otherwise it is the run's."""
    keeps_cache: bool = False
    """Whether it was made only to keep the prompt cache alive."""


class Folded(_Event):
    """Parts of earlier steps are sent as pointers from here on."""

    type: Literal["fold"] = "fold"
    source: str
    pointers: list[Pointer]


class Summarised(_Event):
    """Everything up to and including `last_step` is replaced by `sections`, one of which holds the summary."""

    type: Literal["summary"] = "summary"
    summary: str
    last_step: int
    sections: list[Section]
    is_collapse: bool = False
    """Whether no model was asked, and old steps only became a pointer to their range."""


class Checkpoint(_Event):
    """A point that an undo can go back to. One comes before each turn that can be undone, and before each undo."""

    type: Literal["checkpoint"] = "checkpoint"
    number: int


class Rewound(_Event):
    """The conversation is again as it was at a checkpoint, after `step` steps. What was paid for since stays paid.

    An undo of files alone names its own checkpoint, which comes just before it.
    """

    type: Literal["rewind"] = "rewind"
    checkpoint: int
    step: int
    redo: bool = False


class ToolStarted(_Event):
    """A tool call has started."""

    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: dict[str, Any]
    read_only: bool = False
    """Whether the tool says that it changes nothing."""
    kind: ToolKind = "other"
    subject: str | None = None
    """What the call is about, for a front end to show after the tool's name. Older journals have none."""


class OutputOpened(_Event):
    """A number in `$CTX/outputs` was taken. After a crash this is how a call's partial output is found."""

    type: Literal["output"] = "output"
    id: str | None
    number: int


class KeptOut(_Event):
    """A strategy put a pointer in the place of text. If `id` names a call, the strategy pays for its result."""

    type: Literal["kept_out"] = "kept_out"
    source: str
    tokens: int
    id: str | None = None


class FileSeen(_Event):
    """The model knows this version of a file."""

    type: Literal["file"] = "file"
    path: str
    digest: str
    whole: bool = False
    """Whether it has seen all of it."""
    changed: bool = False


class Edited(_Event):
    """Shows the user what the running `write` or `edit` changed, as a unified diff. A very long diff is cut."""

    type: Literal["edit"] = "edit"
    path: str
    diff: str


class ToolResult(_Event):
    """A tool call has ended. `text` and `images` are what the model is sent."""

    type: Literal["tool_result"] = "tool_result"
    id: str
    name: str
    text: str
    images: list[Image] = []
    outcome: Outcome = "success"
    exit_code: int | None = None
    """Set if the call ran a command to its end, or killed it. The first line of `text` then says so."""


class Retry(_Event):
    """A request failed. Any deltas that it streamed are void."""

    type: Literal["retry"] = "retry"
    attempt: int
    seconds: float
    reason: str


class Notice(_Event):
    """A message for the user, which the model never sees."""

    type: Literal["notice"] = "notice"
    text: str
    window: int | None = None
    """The model's window in tokens, if this tells of a refusal that showed it to be smaller."""
    id: str | None = None
    """The call whose denial this explains, if any."""
    drops_reasoning: bool = False
    """Whether this tells that the provider refused the reasoning so far, which is not sent again."""


class Delta(_Event):
    """A piece of text or thinking has streamed in. The journal does not store it."""

    type: Literal["delta"] = "delta"
    kind: Literal["text", "thinking"]
    text: str


class Nested(_Event):
    """Wraps an event of the subagent that the call `id` started.

    The journal does not store it: the subagent's transcript is a file, and its bill is a `Charge`.
    """

    type: Literal["nested"] = "nested"
    id: str
    event: "Event"


class Result(_Event):
    """The last event of every run. `usage` covers this run alone."""

    type: Literal["result"] = "result"
    session: str
    text: str
    status: Status = "done"
    reason: str | None = None
    """Why a run that is not done stopped."""
    provider_failed: bool = False
    """Whether the error was the provider's, and so says nothing of the task."""
    refused: bool = False
    """Whether the error was that the model, or its provider's filter, refused to go on."""
    steps: int = 0
    usage: Usage = Field(default_factory=Usage)
    output: Any = None
    """The answer's value, if the run was given a type or a schema for it."""
    denied: list[Denial] = []
    changed: list[str] = []
    """The files that were written or deleted, by their paths from the project. Commands' ignored files are not seen."""


Event = Annotated[
    SessionStarted
    | RunStarted
    | PromptSet
    | UserMessage
    | ChecklistSet
    | Note
    | Response
    | Charge
    | Folded
    | Summarised
    | Checkpoint
    | Rewound
    | ToolStarted
    | OutputOpened
    | KeptOut
    | FileSeen
    | Edited
    | ToolResult
    | Retry
    | Notice
    | Delta
    | Nested
    | Result,
    Field(discriminator="type"),
]
