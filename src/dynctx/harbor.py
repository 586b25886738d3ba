"""dynctx as an installed agent of Harbor. Harbor imports this, on the host; nothing in dynctx does.

harbor run --agent dynctx.harbor:Dynctx --model anthropic/claude-sonnet-5-5 --ak package=WHEEL
"""

import json
import shlex
from pathlib import Path
from typing import Any

from harbor.agents.agent_auth_resolution import ModelConnectionSpec, with_canonical_provider_envs
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field

_ON_PATH = 'export PATH="$HOME/.local/bin:$PATH"'
_EXIT_CODE_AT_LIMIT = 3


class Options(InstalledAgentOptions):
    """The options that `harbor run --ak NAME=VALUE` can set."""

    package: str | None = Field(None, description="A wheel on this machine, or what pip can install in the container.")
    flags: str = Field("", description="More options for `dynctx run`, such as --static.")


class Dynctx(BaseInstalledAgent):
    """Installs dynctx in a task's container, runs it there and reports its usage to Harbor."""

    capabilities = AgentCapabilities(atif=True)
    options_model = Options
    MODEL_CONNECTION = ModelConnectionSpec()

    @staticmethod
    def name() -> str:
        return "dynctx"

    def get_version_command(self) -> str:
        return f"{_ON_PATH}; dynctx --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.strip().rpartition(" ")[2]

    async def install(self, environment: BaseEnvironment) -> None:
        """Install the package with uv, uploading it first if it is a file on the host."""
        if not (package := self.options.package):
            raise ValueError("dynctx is not on PyPI. Give a wheel or a git URL: --ak package=...")
        if (wheel := Path(package)).is_file():
            package = f"/tmp/{wheel.name}"
            await environment.upload_file(wheel, package)
        await self.ensure_system_dependencies(environment, ("curl", "git"))
        get_uv = "command -v uv || curl -LsSf https://astral.sh/uv/install.sh | sh"
        install = shlex.join(["uv", "tool", "install", "--python", ">=3.11", "--", package])
        await self.exec_as_agent(environment, command=f"{_ON_PATH}; ({get_uv}) && {install}")

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        """Run the task and export its trajectory. A run that stops at a limit does not count as a failure."""
        if "/" not in (self.model_name or ""):
            raise ValueError("Give the model as PROVIDER/NAME.")
        logs = self.environment_logs_dir
        model = self.model_name.replace("/", ":", 1)
        run = ["dynctx", "run", "--mode", "full", "--model", model, *shlex.split(self.options.flags), "--", instruction]
        export = ["dynctx", "sessions", "export", "--format", "atif", "-o", str(logs / "trajectory.json")]
        command = (
            f"{_ON_PATH}; {shlex.join(run)} </dev/null; code=$?; {shlex.join(export)}; "
            f'[ "$code" = {_EXIT_CODE_AT_LIMIT} ] || exit "$code"'
        )
        keys = with_canonical_provider_envs(self.model_connection).env
        await self.exec_as_agent(environment, command=command, env={**keys, "DYNCTX_HOME": str(logs / "dynctx")})

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Copy the tokens and the cost from the exported trajectory to Harbor's context."""
        if (file := self.logs_dir / "trajectory.json").exists():
            totals: dict[str, Any] = json.loads(file.read_bytes())["final_metrics"]
            context.n_input_tokens = totals["total_prompt_tokens"]
            context.n_cache_tokens = totals["total_cached_tokens"]
            context.n_output_tokens = totals["total_completion_tokens"]
            context.cost_usd = totals["total_cost_usd"]
