"""Text from models, files and commands must not be able to drive the user's terminal."""

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code not in (9, 10)}


def printable(text: str) -> str:
    return text.replace("\r\n", "\n").translate(_CONTROLS)


def one_line(text: str, width: int) -> str:
    text = printable(" ".join(text[: width * 4].split()))
    return text if len(text) <= width else f"{text[: width - 1]}…"


def dollars(cost: float | None) -> str:
    return "no price" if cost is None else f"${cost:,.4f}"
