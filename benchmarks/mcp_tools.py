"""What MCP tools cost, under the strategy and both controls.

    uv run benchmarks/mcp_tools.py FOLDER    # of files that each hold a server's name and its `tools`

Targets: 256 tools add at most 400 tokens to the first request, and so do 2,560. Finding a tool and reading its
signature takes at most 500 at the median. With 10 servers, a task sends 85% fewer input tokens than with every schema.
The model is a script: it knows which tool it wants, and looks it up by two words of its name unless the prompt has its
signature.
"""

import asyncio
import json
import os
import random
import re
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from rig import MODEL, Provider, call, calls, request_tokens, scratch, tokens

# isort: split
import loopback.requests
from servers import Plain, configure

from dynctx import Harness
from dynctx.store.names import safe_names

SERVERS = {
    spec["server"]: spec["tools"]
    for spec in (json.loads(f.read_text()) for f in sorted(Path(sys.argv[1]).glob("*.json")))
}
ARMS = {
    "strategy": {},
    "schemas": {"without": "mcp"},
    "tool search": {"without": "mcp", "mcp_control": "tool-search"},
}
FILLERS = {"api", "a", "by", "to", "or"}

loopback.requests.count_tokens = tokens  # The provider bills in cl100k.


@contextmanager
def configured(servers):
    """Yields a function that runs a session. The servers have been listed once, as they are after first use."""
    with scratch() as project:
        os.environ["DYNCTX_HOME"] = str(project.parent / "home")
        entries = {name: Plain(project.parent, name, tools).entry for name, tools in servers.items()}
        file = configure(project.parent / "mcp.json", **entries)

        async def session(*replies, **options):
            with Provider() as provider:
                os.environ.update(provider.environment)
                provider.play(*replies)
                async with Harness(
                    project, f"anthropic:{MODEL}", mode="full", isolated=True, mcp_config=[file], **options
                ) as harness:
                    result = await harness.run("Do the task.")
                assert not provider.refusals, provider.refusals
                return provider, result.usage

        def run(*replies, **options):
            return asyncio.run(session(*replies, **options))

        run(without="mcp", mcp_start_timeout=300)
        yield run


def keywords(tool):
    return [word for word in re.findall("[a-z]+", tool["name"].lower()) if word not in FILLERS][-2:]


def find(server, tool):
    return call("grep", pattern=f"(?i){'.*'.join(keywords(tool))}", path="$CTX/mcp", glob="index.md")


def read(server, tool):
    return call("read", path=f"$CTX/mcp/{server}/{tool['name']}.md")


def example(schema, root):
    """The least that fits a schema."""
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return example(options[0], root)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    kind = schema.get("type", "string")
    match kind if isinstance(kind, str) else kind[0]:
        case "object":
            return {
                name: example(schema.get("properties", {}).get(name, {}), root) for name in schema.get("required", ())
            }
        case "array":
            return [example(schema.get("items", {}), root)] * schema.get("minItems", 0)
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
    return next(
        text for text in ("PROJ-1", "PROJ", "proj", "1") if re.search(schema.get("pattern", ""), text) or text == "1"
    )


def steps(arm, server, tool, prompt):
    arguments = example(tool["inputSchema"], tool["inputSchema"])
    if arm == "strategy":
        look_ups = [] if f"{tool['name']}(" in prompt else [find(server, tool), read(server, tool)]
        return [*look_ups, call("mcp", server=server, tool=tool["name"], arguments=arguments)]
    name = f"mcp__{server}__{tool['name']}"
    direct = call(safe_names([name])[name], **arguments)
    return [call("search_tools", queries=[f"{server} {tool['name']}"]), direct] if arm == "tool search" else [direct]


def first_request():
    with configured({}) as run:
        bare = request_tokens(run()[0].last)
    copies = {f"{name}-{copy}": tools for copy in range(10) for name, tools in SERVERS.items()}
    for label, servers in (("10 servers", SERVERS), ("100 servers", copies)):
        with configured(servers) as run:
            added = {arm: request_tokens(run(**ARMS[arm])[0].last) - bare for arm in ("strategy", "schemas")}
        print(f"{sum(map(len, servers.values())):,} tools, {label}: the first request grows by {added}")


def look_ups():
    costs = []
    with configured(SERVERS) as run:
        for server, tools in SERVERS.items():
            for start in range(0, len(tools), 20):
                batch = tools[start : start + 20]
                last = run(calls(*(step(server, tool) for tool in batch for step in (find, read))))[0].last
                sent = list(zip(last.texts("call"), last.results, strict=True))
                for tool, found, signature in zip(batch, sent[::2], sent[1::2], strict=True):
                    assert f":{tool['name']}(" in found[1], tool["name"]
                    assert f"\t{tool['name']}(" in signature[1], tool["name"]
                    costs.append(sum(map(tokens, (*found, *signature))))
    costs.sort()
    print(
        f"Finding and reading each of {len(costs)} tools: "
        f"median {median(costs):.0f}, 90th percentile {costs[len(costs) * 9 // 10]}"
    )


def tasks():
    """Ten tasks each: three tools drawn at random are used once, among four other steps."""
    other = call("read", path=".")
    for names in (["time"], ["github"], ["github", "playwright", "git"], list(SERVERS)):
        servers = {name: SERVERS[name] for name in names}
        pool = [(name, tool) for name, tools in servers.items() for tool in tools]
        totals = {arm: Counter() for arm in ARMS}
        rng = random.Random(1)
        with configured(servers) as run:
            prompt = run()[0].last.system
            for _ in range(10):
                wanted = rng.sample(pool, min(3, len(pool)))
                for arm, options in ARMS.items():
                    script = [
                        other,
                        other,
                        *(step for each in wanted for step in steps(arm, *each, prompt)),
                        other,
                        other,
                    ]
                    provider, usage = run(*script, **options)
                    assert sum('"pid"' in result for result in provider.last.results) == len(wanted), (
                        provider.last.results
                    )
                    totals[arm].update(
                        input=usage.input_tokens, output=usage.output_tokens, cost=usage.cost, steps=usage.requests
                    )
        shown = ", ".join(names[:3])
        if len(names) > 3:
            shown += ", ..."
        print(f"{len(servers)} servers ({shown}), {len(pool)} tools, per task:")
        for arm, total in totals.items():
            against = totals["schemas"]
            print(
                f"  {arm:12}{total['steps'] / 10:4.0f} steps {total['input'] / 10:9,.0f} in "
                f"{total['output'] / 10:5.0f} out "
                f"${total['cost'] / 10:.4f}  input {total['input'] / against['input'] - 1:+.0%}, "
                f"cost {total['cost'] / against['cost'] - 1:+.0%}"
            )


first_request()
look_ups()
tasks()
