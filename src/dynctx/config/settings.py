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
    """Every setting, with its default and its limits. The table in docs/settings.md is made from this class."""

    model_config = SettingsConfigDict(
        env_prefix="DYNCTX_", env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    model: str | None = None
    """The model, as `PROVIDER:NAME`. If it is unset, the first key that is set decides."""
    base_url: str | None = None
    """The provider's address, if it is not the usual one."""
    api_key: str | None = Field(None, repr=False, exclude=True)
    """The key for `model`, in place of the one in the environment."""
    effort: Annotated[Effort | None, BeforeValidator(_lowered)] = None
    """How much the model reasons. If it is unset, the model decides."""
    context_window: int | None = Field(None, ge=4000)
    """The window in tokens, in place of the model's. On Anthropic, setting it limits a reply to a quarter of it."""
    images: bool | None = None
    """Whether the model takes images, if dynctx does not know."""
    prices: Annotated[Prices | None, BeforeValidator(_with_plain_keys)] = None
    """Dollars a million tokens: `input`, `output`, and optionally `cache_read` and `cache_write`."""
    retries: int = Field(6, ge=0)
    """How often a failed request is made again."""
    long_cache: bool = False
    """Use Claude's one-hour prompt cache."""
    warm_refreshes: int = Field(11, ge=0)
    """The most refreshes of the prompt cache in one pause."""
    stall_timeout: float = Field(600, gt=0)
    """Seconds without a byte from the provider, after which a request is made again."""

    mode: Annotated[Mode, BeforeValidator(_lowered)] = "ask"
    """What the agent may do without asking."""
    accept_edits: bool = False
    """In `ask` mode, edit the project without asking."""
    allow: _Names = []
    """Rules for what may be done without asking."""
    ask: _Names = []
    """Rules for what is always asked about."""
    deny: _Names = []
    """Rules for what may never be done."""
    add_dir: _Names = []
    """More folders to work in."""
    hooks: Annotated[list[Hook], BeforeValidator(flattened)] = []
    """Your own commands, which run at fixed points."""
    env: dict[str, str] = {}
    """Variables for commands, hooks and MCP servers."""
    other_tools: bool = True
    """Read the files of Claude Code, Cursor and codex."""
    instructions: str = ""
    """More text for the system prompt."""
    pass_env: _Names = []
    """Variables with providers' keys that commands may see."""
    sandbox: bool = True
    """Run commands in the sandbox in `auto` mode."""
    sandbox_network: bool = False
    """Give the sandbox the machine's network."""
    sandbox_write: _Names = []
    """More paths that sandboxed commands may write."""
    sandbox_hide: _Names = []
    """More paths to hide, as credentials are."""
    checkpoints: bool = True
    """Save the files for undo. `Harness` does so only if this is set explicitly."""
    notify: bool = True
    """Ring the bell and send a notification when the UI needs you."""
    otel: bool = False
    """Make OpenTelemetry spans."""

    max_steps: int | None = Field(None, ge=1)
    """The most requests in one run."""
    max_cost: float | None = Field(None, gt=0)
    """The most dollars for one run."""
    timeout: float | None = Field(None, gt=0)
    """The most seconds for one run."""

    explore_model: str | None = None
    """The model of the `explore` subagent, in place of the main one."""
    explore_steps: int = Field(20, ge=2)
    """The most requests that the subagent may make."""
    explore_tokens: int = Field(400_000, ge=5000)
    """The most input and output tokens that it may use together."""

    without: _Names = []
    """Strategies to replace by their controls."""
    static: bool = False
    """Replace every strategy by its control."""
    isolated: bool = False
    """Leave out your home folder's set-up, your terminals and earlier sessions, so a run is the same for everyone."""
    mcp_config: _Names = []
    """More MCP configuration files."""
    mcp_control: Annotated[Literal["schemas", "tool-search"], BeforeValidator(_lowered)] = "schemas"
    """Which control stands in for the `mcp` strategy."""
    mcp_timeout: float = Field(120, gt=0)
    """Seconds for a call of an MCP tool."""
    mcp_start_timeout: float = Field(60, gt=0)
    """Seconds for connecting to an MCP server."""
    deny_tools: _Names = []
    """Tools that the model is not offered."""
    read_lines: int | None = Field(None, ge=1)
    """The most lines that one `read` gives, if that is to be fewer than 2,000."""
    cache_prefix: str = ""
    """A mark at the start of the prompt, so that it shares no cache entry with other runs."""
    inline_chars: int = Field(10_000, ge=2000)
    """The longest result, in characters, that is sent whole."""

    grep_index: Annotated[Literal["auto", "always", "never"], BeforeValidator(_lowered)] = "auto"
    """When the grep index is built without being asked for."""
    embedder: _Names = ["static:minishlab/potion-code-16M-v2", "distilled:Xenova/all-MiniLM-L6-v2"]
    """The embedders for search, in order of preference, or `none`."""
    reranker: str = ""
    """The embedder that reranks a search, or `none`. If it and `embedder` are unset, it is IBM's small Granite."""
    watch: bool = True
    """Follow changed files by inotify. Otherwise each search checks every file's time."""
    team_url: str = ""
    """The address of the team's index server."""
    team_token: str = Field("", repr=False)
    """Your token for that server."""
    team_key: str = Field("", repr=False)
    """The team's secret key, which the server never gets."""

    output_quota: ByteSize = Field(ByteSize(100 * 10**6), ge=20_000)
    """The largest saved output. Sizes take units, as in `"20 MB"`."""
    session_quota: ByteSize = Field(ByteSize(10**9), ge=20_000)
    """The most that one session keeps on the disk."""
    total_quota: ByteSize = Field(ByteSize(5 * 10**9), ge=20_000)
    """The most that all sessions and checkpoints keep."""
    retention_days: float = Field(30, gt=0)
    """Days after which the files of an idle session, and an unused index, are deleted."""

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
