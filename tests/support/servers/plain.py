"""An MCP server of the older protocol over stdio, written without the SDK so that it can misbehave.

Its argument is a JSON file: `tools`, and optionally `page`, `gate`, `behaviour`, `resources` and `instructions`.
Every message that it receives is appended to that file's name plus `.log`.
"""

import json
import os
import sys
import time
from pathlib import Path

spec = json.loads(Path(sys.argv[1]).read_text())
tools = spec["tools"]


def log(entry):
    with Path(f"{sys.argv[1]}.log").open("a") as file:
        file.write(f"{json.dumps(entry)}\n")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def page_of_tools(cursor):
    size = spec.get("page", len(tools) or 1)
    start = {None: 0, "": size}.get(cursor) if cursor in (None, "") else int(cursor)
    more = {"nextCursor": "" if start == 0 else str(start + size)} if start + size < len(tools) else {}
    return {"tools": tools[start : start + size], **more}


def call(name, arguments):
    if name == "die":
        sys.exit("fatal: out of cheese")
    if name == "hang":
        return None
    if name == "grow":
        tools.append({"name": "grown", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
    if name == "reply":
        return arguments
    text = json.dumps({"tool": name, "arguments": arguments, "pid": os.getpid()})
    return {"content": [{"type": "text", "text": text}]}


def answer(method, params):
    match method:
        case "initialize":
            capabilities = {"tools": {"listChanged": True}} | ({"resources": {}} if "resources" in spec else {})
            hello = {"protocolVersion": "2024-11-05", "serverInfo": {"name": "plain", "version": "1"}}
            return hello | {"capabilities": capabilities, "instructions": spec.get("instructions", "")}
        case "tools/list":
            return page_of_tools(params.get("cursor"))
        case "tools/call":
            return call(params["name"], params.get("arguments"))
        case "resources/list":
            return {"resources": spec["resources"]}
    raise LookupError(method)


log({"method": "started", "pid": os.getpid(), "environment": sorted(os.environ)})
if spec.get("behaviour") == "crash":
    sys.exit(f"cannot log in with {os.environ.get('SERVICE_TOKEN')}")
while spec.get("behaviour") == "hang" or ("gate" in spec and not Path(spec["gate"]).exists()):
    time.sleep(0.02)
print("a banner that is not JSON", flush=True)
for line in sys.stdin:
    log(request := json.loads(line))
    try:
        if "id" in request and (result := answer(request["method"], request.get("params", {}))) is not None:
            send(id=request["id"], result=result)
    except LookupError:
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
if spec.get("behaviour") == "linger":
    time.sleep(60)
