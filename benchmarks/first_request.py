"""Tokens (cl100k) of the system text and tool JSON in the first request. Targets: 2,000, and 1,200 with five tools."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters
from rig import dynctx, harnesses, request_tokens, scratch, tokens

five = dynctx("--without", "search,symbols,explore", name="dynctx without search, symbols and explore")
for harness in harnesses(__doc__, dynctx("--mcp-config", "time.json"), five):
    with scratch() as project:
        time = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
        (project / "time.json").write_text(json.dumps({"mcpServers": {"time": time}}))
        first = harness.run(project, prompt="Hi").requests[0]
    print(
        f"{harness.name}: {request_tokens(first):,} tokens with {len(first.tool_names)} tools, "
        f"and {tokens(first.user_text)} in the message that says Hi"
    )


async def served():
    with scratch() as project:
        command = {"command": sys.executable, "args": ["-m", "dynctx", "serve", "mcp"], "cwd": project}
        async with Client(StdioServerParameters(**command, env={"DYNCTX_HOME": str(project.parent)})) as client:
            return [tool.model_dump(by_alias=True, exclude_none=True) for tool in (await client.list_tools()).tools]


print(f"dynctx serve mcp: {tokens(json.dumps(asyncio.run(served())))} tokens of schema")
