"""The harness's own time per step: from the provider's reply to its next request, with a small `read` between.

Targets: a median under 20 ms, and at most twice the median at step 500.
"""

import sys
from statistics import median

from rig import MODEL, Harness, call, dynctx, harnesses, scratch

PLAIN_AGENT = f"""
import asyncio, pathlib, pydantic_ai
from pydantic_ai.capabilities import Caching
pydantic_ai.BANNER_ENABLED = False
async def read(path: str) -> str:
    return pathlib.Path(path).read_text()
async def watch(ctx, events):
    async for _ in events:
        pass
agent = pydantic_ai.Agent("anthropic:{MODEL}", tools=[read], capabilities=[Caching()])
asyncio.run(agent.run("Go", event_stream_handler=watch, usage_limits=pydantic_ai.UsageLimits(request_limit=None)))
"""

everyone = harnesses(
    __doc__,
    dynctx(),
    dynctx("--model", "openai:gpt-4.1", name="dynctx, Chat Completions"),
    dynctx("--model", "openai:gpt-6.1-sol", name="dynctx, Responses"),
    Harness("a plain pydantic-ai agent", [sys.executable, "-c", PLAIN_AGENT]),
)
ours = None
for harness in everyone:
    with scratch() as project:
        (project / "a.py").write_text("def area(width, height):\n    return width * height\n\n" * 10)
        gaps = [
            gap * 1000 for gap in harness.run(project, *[call("read", path="a.py")] * 510, keep_requests=False).gaps
        ]
    whole = median(gaps)
    late = median(gaps[490:510])
    ours = ours or late
    print(
        f"{harness.name}: median {whole:.1f} ms; steps 1-20 {median(gaps[:20]):.1f} ms; "
        f"steps 491-510 {late:.1f} ms ({late / whole:.2f}x its median, {late / ours:.2f}x dynctx)"
    )

with scratch() as project:
    gaps = dynctx().run(project, *[call("shell", command="echo hi")] * 200, keep_requests=False).gaps
print(f"dynctx, with `shell` running echo: median {median(gaps) * 1000:.1f} ms")
