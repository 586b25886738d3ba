"""Where the team's server is, and who this clone is to it."""

import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dynctx.config.paths import home, private_folder
from dynctx.errors import DynctxError
from dynctx.store.atomic import write_atomically

if TYPE_CHECKING:
    from dynctx.config.settings import Settings

SHORTEST_KEY = 32


class Link(NamedTuple):
    """The server's address, and this clone's credentials."""

    url: str
    token: str
    key: str
    clone: str
    """An identifier of one folder on one machine. It must not be guessable, as it stands for what the clone has proved.
    """


def link_of(root: Path, settings: "Settings") -> Link | None:
    """Return the link from the settings, or None if no team is set up. Raise if one is set up wrongly."""
    from pydantic import AnyHttpUrl  # Not at the top, where every builder would wait for it.

    given = {"URL": settings.team_url, "TOKEN": settings.team_token, "KEY": settings.team_key}
    if not given["URL"]:
        return None
    url, token, key = (value.strip() for value in given.values())
    if missing := [f"DYNCTX_TEAM_{name}" for name, value in given.items() if not value.strip()]:
        raise DynctxError(f"The team index needs {' and '.join(missing)} too.")
    if len(key) < SHORTEST_KEY:
        raise DynctxError(f"The team key needs {SHORTEST_KEY} characters or more. `openssl rand -hex 32` makes one.")
    if not (token.isascii() and token.isprintable()):
        raise DynctxError("The team token has a character that no token has. Copy it again.")
    try:
        url = str(AnyHttpUrl(url))
    except ValueError as error:
        raise DynctxError("DYNCTX_TEAM_URL must be an address such as https://index.example.com.") from error
    if not (file := private_folder(home()) / "machine-id").exists():
        write_atomically(file, secrets.token_hex(16).encode(), 0o600)
    return Link(url, token, key, f"{file.read_text()}{os.fsencode(root).hex()}")
