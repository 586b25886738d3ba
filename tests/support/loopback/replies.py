"""What a script can make the provider do."""

from dataclasses import dataclass, field


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    """(name, arguments) pairs. Arguments given as a string are sent as they are."""
    thinking: str = ""
    out_of_tokens: bool = False
    cut_after: str | None = None
    """The stream stops once this much of the last call's arguments, or of the text, has been sent."""
    cut_by: str = "end"
    """`end` closes the stream cleanly, `drop` breaks the connection and `hang` leaves it open."""
    usage: bool = True
    pace: float = 0
    """If set, it comes in small pieces with so many seconds between them."""


@dataclass
class Failure:
    status: int
    message: str = "failed"
    headers: dict = field(default_factory=dict)
    code: str | None = None
    """The provider's name for it, where it has such names."""
    in_stream: bool = False
    """Whether it arrives after the stream has begun, on Bedrock."""


def say(text, **options):
    return Reply(text=text, **options)


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def calls(*replies, **options):
    return Reply(calls=[each for reply in replies for each in reply.calls], **options)
