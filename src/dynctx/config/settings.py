"""Settings, and the layers they come from: flags, environment, project file, user file, in that order."""

import difflib
import re
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from dynctx.config.files import blamed_on, is_there, parse_toml, plain_keys, read_table
from dynctx.config.hooks import Hook, flattened
from dynctx.config.paths import user_folder
from dynctx.errors import DynctxError

PROJECT_FILE = Path(".dynctx/settings.toml")
DEFAULT_RERANKER = "modernbert:ibm-granite/granite-embedding-small-english-r2"

Mode = Literal["read-only", "ask", "auto", "full"]
MODES = {
    "read-only": "Looks, and changes nothing",
    "ask": "Asks before edits and commands",
    "auto": "Edits the project and runs sandboxed commands unasked",
    "full": "Asks nothing, and has no sandbox",
}
Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def listed(value: Any) -> Any:
    """Turn text into a list: either a TOML array, or items between commas that are not in parentheses."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return parse_toml(f"items = {value}")["items"]
    return [item.strip() for item in re.findall(r"(?:\([^()]*+\)|[^,])++", value) if item.strip()]


def _with_plain_keys(value: object) -> object:
    return plain_keys(value.items()) if isinstance(value, dict) else value


_Names = Annotated[list[str], NoDecode, BeforeValidator(listed)]


class Prices(BaseModel):
    """Dollars per million tokens, for a model that genai-prices does not list."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class Settings(BaseSettings):
    """Every setting, with its default and its limits. docs/settings.md describes each one."""

    model_config = SettingsConfigDict(
        env_prefix="DYNCTX_", env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    model: str | None = None
    base_url: str | None = None
    api_key: str | None = Field(None, repr=False, exclude=True)
    effort: Annotated[Effort | None, BeforeValidator(_lowered)] = None
    context_window: int | None = Field(None, ge=4000)
    images: bool | None = None
    prices: Annotated[Prices | None, BeforeValidator(_with_plain_keys)] = None
    retries: int = Field(6, ge=0)
    long_cache: bool = False
    warm_refreshes: int = Field(11, ge=0)
    stall_timeout: float = Field(600, gt=0)

    mode: Annotated[Mode, BeforeValidator(_lowered)] = "ask"
    accept_edits: bool = False
    allow: _Names = []
    ask: _Names = []
    deny: _Names = []
    add_dir: _Names = []
    hooks: Annotated[list[Hook], BeforeValidator(flattened)] = []
    env: dict[str, str] = {}
    other_tools: bool = True
    instructions: str = ""
    pass_env: _Names = []
    sandbox: bool = True
    sandbox_network: bool = False
    sandbox_write: _Names = []
    sandbox_hide: _Names = []
    checkpoints: bool = True
    notify: bool = True
    otel: bool = False

    max_steps: int | None = Field(None, ge=1)
    max_cost: float | None = Field(None, gt=0)
    timeout: float | None = Field(None, gt=0)

    explore_model: str | None = None
    explore_steps: int = Field(20, ge=2)
    explore_tokens: int = Field(400_000, ge=5000)

    without: _Names = []
    static: bool = False
    isolated: bool = False
    mcp_config: _Names = []
    mcp_control: Annotated[Literal["schemas", "tool-search"], BeforeValidator(_lowered)] = "schemas"
    mcp_timeout: float = Field(120, gt=0)
    mcp_start_timeout: float = Field(60, gt=0)
    deny_tools: _Names = []
    read_lines: int | None = Field(None, ge=1)
    cache_prefix: str = ""
    inline_chars: int = Field(10_000, ge=2000)

    grep_index: Annotated[Literal["auto", "always", "never"], BeforeValidator(_lowered)] = "auto"
    embedder: _Names = ["static:minishlab/potion-code-16M-v2", "distilled:Xenova/all-MiniLM-L6-v2"]
    reranker: str = ""
    watch: bool = True
    team_url: str = ""
    team_token: str = Field("", repr=False)
    team_key: str = Field("", repr=False)

    output_quota: ByteSize = Field(ByteSize(100 * 10**6), ge=20_000)
    session_quota: ByteSize = Field(ByteSize(10**9), ge=20_000)
    total_quota: ByteSize = Field(ByteSize(5 * 10**9), ge=20_000)
    retention_days: float = Field(30, gt=0)

    @property
    def chosen_reranker(self) -> str:
        """The reranker's name, or an empty string. Someone who has chosen an embedder gets no download unasked."""
        default = DEFAULT_RERANKER if self.embedder == Settings.model_fields["embedder"].default else ""
        return "" if self.reranker.lower() == "none" else self.reranker or default

    def denies_tool(self, name: str) -> bool:
        """Whether `deny_tools` names a tool, in any letter case."""
        return any(denied.strip().lower() == name.lower() for denied in self.deny_tools)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """Use only the values passed in.

        `load_settings` merges the layers itself, because rules add up and a project's file needs trust.
        """
        return (sources["init_settings"],)


RULE_LISTS = ("allow", "ask", "deny")
ADDED_UP = (*RULE_LISTS, "mcp_config", "add_dir", "hooks", "pass_env", "sandbox_write", "sandbox_hide", "deny_tools")
# What a project may set without being trusted.
_HARMLESS = (
    "instructions",
    "ask",
    "deny",
    "deny_tools",
    "sandbox_hide",
    "read_lines",
    "effort",
    "context_window",
    "images",
    "without",
    "static",
    "inline_chars",
    "mcp_control",
)


def load_settings(
    projects: Sequence[tuple[Mapping[str, Any], bool]], flags: Mapping[str, Any]
) -> tuple[Settings, list[list[str]]]:
    """Return the merged settings, and for each project file the keys that were left out for want of trust.

    `projects` has the values of each file, from the repository's top down, and whether they are trusted.
    """
    user = read_file(user_folder() / "settings.toml")
    try:
        environment = checked_values(EnvSettingsSource(Settings)(), "DYNCTX_* in the environment")
    except (SettingsError, RecursionError) as error:
        raise DynctxError(f"DYNCTX_* in the environment: {error}. Give it as JSON.") from error
    given = checked_values({key: value for key, value in flags.items() if value is not None}, "Options")
    layers: list[Mapping[str, Any]] = [user]
    left_out = []
    for values, trusted in projects:
        so_far = _merged(*layers, environment)
        keys = [key for key, value in values.items() if not trusted and not _tightens(key, value, so_far)]
        layers.append({key: value for key, value in values.items() if key not in keys})
        left_out.append(keys)
    return _merged(*layers, environment, given), left_out


def read_file(path: Path) -> dict[str, Any]:
    """Return the checked values of one settings file, which are none if it does not exist."""
    if not is_there(path):
        return {}
    with blamed_on(str(path)):
        values = plain_keys(read_table(path).items())
    if (version := values.pop("version", 1)) not in (1, "1"):
        raise DynctxError(f"{path} has version {version!r}, and this dynctx reads version 1.")
    return checked_values(values, str(path))


def checked_values(values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Validate some settings and return them with their proper types. Errors name `origin`."""
    with blamed_on(origin):
        values = plain_keys(values.items())
    for key in values.keys() - Settings.model_fields.keys():
        near = difflib.get_close_matches(key, Settings.model_fields, 1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise DynctxError(f"{origin}: there is no setting {key!r}.{hint}")
    try:
        settings = Settings(**values)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, e['loc']))} = {reprlib.repr(e['input'])}: {e['msg']}" for e in error.errors()[:5]
        )
        raise DynctxError(f"{origin}: {'; '.join(faults)}") from error
    return {key: getattr(settings, key) for key in values}


def _merged(*layers: Mapping[str, Any]) -> Settings:
    """Merge the layers. A later one wins, except that the lists in `ADDED_UP`, and `env`, are joined."""
    values = {key: value for layer in layers for key, value in layer.items()}
    for key in ADDED_UP:
        values[key] = [item for layer in layers for item in layer.get(key, [])]
    values["env"] = {name: text for layer in layers for name, text in layer.get("env", {}).items()}
    return Settings(**values)


def _tightens(key: str, value: Any, own: Settings) -> bool:
    """Return whether a repository that the user has not trusted may set this."""
    if key == "mode":
        return get_args(Mode).index(value) <= get_args(Mode).index(own.mode)
    if key == "sandbox_network":
        return not value
    if key in ("max_steps", "max_cost", "timeout"):
        return getattr(own, key) is None or bool(value <= getattr(own, key))
    return key in _HARMLESS
