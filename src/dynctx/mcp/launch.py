"""From a server's entry, as written, to how it is reached: variables filled in, and secrets picked out."""

import io
import os
import re
import sys
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import AliasChoices, AnyHttpUrl, BaseModel, ConfigDict, Field, ValidationError

from dynctx.config.files import read_text
from dynctx.errors import DynctxError

_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]+?)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile(
    r"(token|secret|password|passwd|credentials?|cookie|authorization|(api|access|secret|private|license)[_-]?key"
    r"|(^|[_-])(pat|pass|auth|dsn)|^-*key)$",
    re.IGNORECASE,
)
_TYPES = ("stdio", "local", "http", "streamablehttp", "remote", "sse")
_TOKEN_LIKE = re.compile(r"(?!\w+://)(?=.*\d).{12,}")
_URL_SECRET = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SHORTEST_SECRET = 6
_SHORTEST_SECRET_WORD = 12  # Fewer letters, with nothing else, are likely to be an ordinary word.


class OAuthClient(BaseModel):
    """A client that the user has registered with a server's authoriser beforehand."""

    model_config = ConfigDict(frozen=True)

    client_id: str | None = Field(None, validation_alias=AliasChoices("clientId", "CLIENT_ID"))
    client_secret: str | None = Field(None, validation_alias=AliasChoices("clientSecret", "CLIENT_SECRET"), repr=False)
    callback_port: int | None = Field(None, validation_alias="callbackPort", ge=0, lt=65536)
    scopes: str | list[str] | None = None


class Launch(BaseModel):
    """How to reach a server, with its variables filled in. Other clients' keys are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)

    type: str | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = Field({}, repr=False)
    oauth: OAuthClient | None = None
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)
    """How long a call may take. Clients differ on the unit: see `call_seconds`."""
    includetools: list[str] | None = None
    excludetools: list[str] = []

    @property
    def call_seconds(self) -> float | None:
        """The `timeout`: milliseconds from 1,000 up, as in Claude Code, and else seconds, as in Cline."""
        return self.timeout / 1000 if self.timeout and self.timeout >= 1000 else self.timeout

    def offers(self, tool: str) -> bool:
        return tool not in self.excludetools and (self.includetools is None or tool in self.includetools)


def resolve(written: Any, root: Path) -> tuple[Launch, dict[str, str]]:
    """Check an entry and fill in its variables. Return the launch, and the variables that went into it."""
    if not isinstance(written, dict):
        raise DynctxError("its entry is not an object")
    fields = {key.lower().replace("serverurl", "url"): value for key, value in written.items() if value is not None}
    oauth = fields.pop("oauth", None) or fields.get("auth")  # The second is Cursor's name.
    if isinstance(oauth, dict):
        fields["oauth"] = oauth
    places = {
        "workspaceFolder": str(root),
        "workspaceFolderBasename": root.name,
        "CLAUDE_PROJECT_DIR": str(root),
        "pathSeparator": os.sep,
        "/": os.sep,
        "userHome": str(Path.home()),
        "dynctxPython": sys.executable,
    }
    used: dict[str, str] = {}
    unset: list[str] = []

    def value_of(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name in places:
            return places[name]
        if value := os.environ.get(name):
            used[name] = value
        elif default is None and value is None:
            unset.append(name)
        return value or default or ""

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [filled(item) for item in value]
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, str) and not fields.get("literal"):  # An editor has filled in its own servers' variables.
            return _VARIABLE.sub(value_of, value)
        return value

    try:
        launch = Launch.model_validate({key: filled(fields[key]) for key in fields.keys() & Launch.model_fields})
    except ValidationError as error:
        fault = error.errors()[0]
        raise DynctxError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    if unset:
        problem = f"the variable {', '.join(sorted(set(unset)))} is not set"
        if any(name.startswith("input:") for name in unset):
            problem += " (VS Code's inputs are not supported: use a variable)"
        raise DynctxError(problem)
    launch = _checked(launch, fields.get("type"))
    if isinstance(name := fields.get("envfile"), str):
        launch = launch.model_copy(update={"env": _env_file(root / filled(name)) | launch.env})
    return launch, used


def _checked(launch: Launch, written_type: Any) -> Launch:
    """Return the launch with its type in a standard spelling. Raise if its type, command or URL can't be used."""
    if launch.type:
        launch = launch.model_copy(update={"type": re.sub(r"[\s_-]", "", launch.type.lower())})
        if launch.type not in _TYPES:
            raise DynctxError(f"its type {written_type!r} is not stdio, http or sse")
    if bool(launch.command) == bool(launch.url):
        raise DynctxError('it needs either "command" or "url"')
    try:
        AnyHttpUrl(launch.url or "http://unused")
    except ValueError as error:
        raise DynctxError("its url is not a valid http:// or https:// address") from error
    return launch


def _env_file(file: Path) -> dict[str, str]:
    text = read_text(file, subject=f"its envFile {file}")
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}


def sensitive(launch: Launch, variables: Mapping[str, str]) -> tuple[frozenset[str], frozenset[str]]:
    """Return the values whose names say that they are secret, and the other long values that may be.

    A path that exists is neither.
    """
    words = [*launch.args, launch.url or ""]
    given = [*variables.items(), *launch.env.items(), *launch.headers.items()]
    named = list(given)
    if launch.oauth and launch.oauth.client_secret:
        named.append(("secret", launch.oauth.client_secret))
    named += [(flag, value) for flag, value in pairwise(words) if flag.startswith("-")]
    for word in words:
        named += re.findall(r"([\w-]+)=([^&\s]+)", word)

    secrets = set()
    for name, value in named:
        if _SECRET_NAME.search(name) and value.strip():
            secret = value.split()[-1]  # As in "Bearer TOKEN".
            if not (secret.startswith("--") or os.path.lexists(secret)):
                secrets.add(secret)
    for text in (*words, *launch.env.values()):
        secrets.update(_URL_SECRET.findall(text))

    private = {value for _, value in given if _TOKEN_LIKE.fullmatch(value) and not os.path.lexists(value)}
    return frozenset(filter(_is_long_enough, secrets)), frozenset(private)


def _is_long_enough(secret: str) -> bool:
    """Return whether a value can be masked without also masking ordinary text."""
    return len(secret) >= (_SHORTEST_SECRET_WORD if secret.isalpha() else _SHORTEST_SECRET)
