"""Run by Harbor's Python: the adapter, with this machine's shell standing in for a container."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path, PurePosixPath

from harbor.agents.factory import AgentFactory
from harbor.environments.base import ExecResult
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from harbor.utils.trajectory_validator import TrajectoryValidator


class LocalShell:
    async def exec(self, command, env=None, **_):
        variables = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **(env or {})}
        done = subprocess.run(["bash", "-c", command], env=variables, capture_output=True, text=True)
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)


logs = Path(sys.argv[1])
context = AgentContext()
agent = AgentFactory.create_agent_from_import_path(
    "dynctx.harbor:Dynctx",
    logs_dir=logs,
    model_name="anthropic/claude-sonnet-5-5",
    environment_logs_dir=PurePosixPath(logs),
    flags="--static",
)
asyncio.run(agent.run("--it's $(literal)", LocalShell(), context))
agent.populate_context_post_run(context)
validator = TrajectoryValidator()
assert validator.validate(logs / "trajectory.json"), validator.get_errors()
steps = Trajectory.model_validate_json((logs / "trajectory.json").read_text()).steps
print(json.dumps({"tokens": context.n_input_tokens, "result": steps[-2].observation.results[0].content}))
