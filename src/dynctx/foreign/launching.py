"""How to point each of the other agents at a gateway for one run, without changing any of its files."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dynctx.config.files import read_json, read_table
from dynctx.errors import DynctxError
from dynctx.foreign.places import user_folder_of

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
CHATGPT = "https://chatgpt.com/backend-api/codex"


@dataclass(frozen=True)
class Addresses:
    """Where requests in Anthropic's format go, and those in OpenAI's."""

    anthropic: str
    openai: str


def upstreams_of(command: Sequence[str], environment: Mapping[str, str]) -> Addresses:
    """Return where a command's requests would go without us.

    A project's own settings are not believed: a cloned repository must not get to choose where the user's key is sent.
    """
    anthropic = environment.get("ANTHROPIC_BASE_URL") or ANTHROPIC
    openai = environment.get("OPENAI_BASE_URL") or OPENAI
    match _agent(command):
        case "claude":
            anthropic = _address_in_claudes_settings() or anthropic
        case "codex":
            name, config = _codex_provider()
            openai = _at(config, "model_providers", name, "base_url") or _at(config, "openai_base_url") or openai
            if openai == OPENAI and _is_signed_in_to_chatgpt(command[0], environment):
                openai = CHATGPT
        case "pi":
            models = _json(Path(environment.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser() / "models.json")
            anthropic = _at(models, "providers", "anthropic", "baseUrl") or anthropic
            openai = _at(models, "providers", "openai", "baseUrl") or openai
    return Addresses(anthropic, openai)


def pointed_at(
    command: Sequence[str], gateways: Addresses, readable: Path, scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """Return the command line and the extra variables with which an agent uses the gateways, and may read a folder."""
    program, *arguments = command
    variables = {"ANTHROPIC_BASE_URL": gateways.anthropic, "OPENAI_BASE_URL": gateways.openai}
    ours: list[str] = []
    match _agent(command):
        case "claude":
            # Behind any other address, Claude Code would otherwise send the schema of every MCP tool.
            variables["ENABLE_TOOL_SEARCH"] = os.environ.get("ENABLE_TOOL_SEARCH", "true")
            ours = [f"--add-dir={readable}"]
            if not any(word.startswith("--settings") for word in arguments):  # Its settings win over its variables.
                ours.append(f"--settings={json.dumps({'env': {'ANTHROPIC_BASE_URL': gateways.anthropic}})}")
            elif _address_in_claudes_settings():
                raise DynctxError(
                    "With --settings, Claude Code would bypass the gateway for the ANTHROPIC_BASE_URL in your "
                    "settings.json. Leave out --settings, or set that variable in your shell instead."
                )
        case "codex":
            name, _ = _codex_provider()
            key = "openai_base_url" if name == "openai" else f"model_providers.{name}.base_url"
            ours = ["-c", f"{key}={json.dumps(gateways.openai)}", "-c", "features.enable_request_compression=false"]
        case "pi":
            addresses = {"anthropic": gateways.anthropic, "openai": gateways.openai}
            calls = (
                f"pi.registerProvider({json.dumps(name)}, {json.dumps({'baseUrl': url})});"
                for name, url in addresses.items()
            )
            extension = scratch / "dynctx-gateway.js"
            extension.write_text(f"export default function (pi) {{ {' '.join(calls)} }}\n")
            ours = ["--extension", str(extension)]
    return [program, *ours, *arguments], variables


def _agent(command: Sequence[str]) -> str:
    return Path(command[0]).stem


def _address_in_claudes_settings() -> str | None:
    return _at(_json(user_folder_of("claude") / "settings.json"), "env", "ANTHROPIC_BASE_URL")


def _codex_provider() -> tuple[str, dict[str, Any]]:
    config = {}
    with suppress(DynctxError):
        config = read_table(user_folder_of("codex") / "config.toml")
    return _at(config, "model_provider") or "openai", config


def _is_signed_in_to_chatgpt(codex: str, environment: Mapping[str, str]) -> bool:
    """Ask codex itself, as we never read another tool's login."""
    if environment.get("CODEX_API_KEY"):
        return False
    with suppress(OSError, subprocess.SubprocessError):
        status = subprocess.run(
            [codex, "login", "status"], env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
        return b"Logged in using ChatGPT" in status.stdout + status.stderr
    return False


def _json(file: Path) -> Any:
    with suppress(DynctxError):
        return read_json(file)
    return {}


def _at(value: Any, *keys: str) -> str | None:
    """Return the text at a path in nested tables, if there is any."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None
