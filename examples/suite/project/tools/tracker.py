"""An issue tracker as an MCP server, with about as many tools as a real one has.

It speaks the protocol by itself, because importing the SDK would take a third of the demo's time.
"""

import json
import sys


def pasted_log(zone):
    rows = (f"09:{row // 60:02}:{row % 60:02} GET /quote?grams={row * 50}&zone={zone} -> " for row in range(1, 201))
    return "\n".join(row + ("500" if "=10000&" in row else "200") for row in rows)


REPORT = "A customer can't get a quote. ./check has failed since Tuesday. See also comment C-1."
records = {
    "ticket": {"SHIP-12": f"{REPORT} Their log:\n\n{pasted_log('near')}"},
    "comment": {"C-1": f"It happens in another zone too:\n\n{pasted_log('far')}"},
}

tools = {}

ID = {"type": "string", "description": "The record's id, such as SHIP-12."}
TEXT = {"type": "string", "description": "The record's text, in Markdown."}
PHRASE = {"type": "string", "description": "What to look for. Case is ignored."}
RESOLUTION = {"type": "string", "enum": ["fixed", "duplicate", "declined"]}


def tool(name, description, **parameters):
    def register(function):
        schema = {"type": "object", "properties": parameters, "required": list(parameters)}
        tools[name] = function, {"name": name, "description": description, "inputSchema": schema}

    return register


def offer(kind):
    table = records.setdefault(kind, {})

    @tool(f"get_{kind}", f"Get one {kind} by its id.", id=ID)
    def get(id):
        return table.get(id, f"There is no {kind} {id}.")

    @tool(f"search_{kind}s", f"Find the {kind}s whose text contains a phrase.", phrase=PHRASE)
    def search(phrase):
        return "\n".join(id for id, text in table.items() if phrase.lower() in text.lower())

    @tool(f"save_{kind}", f"Create a {kind}, or replace the one with this id.", id=ID, text=TEXT)
    def save(id, text):
        table[id] = text
        return f"Saved {id}."

    @tool(f"delete_{kind}", f"Delete a {kind} for good.", id=ID)
    def delete(id):
        return f"Deleted {id}." if table.pop(id, None) else f"There is no {kind} {id}."


for each in ("ticket", "comment", "label", "milestone", "sprint", "board", "release", "team"):
    offer(each)


@tool("close_ticket", "Close a ticket, with a resolution and a note.", id=ID, resolution=RESOLUTION, note=TEXT)
def close_ticket(id, resolution, note):
    records["ticket"][id] += f"\nClosed as {resolution}: {note}"
    return f"Closed {id}."


def answer(method, params):
    if method == "initialize":
        about = {"name": "tracker", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        return {"result": {"tools": [listed for _, listed in tools.values()]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    try:
        text = tools[params["name"]][0](**params.get("arguments", {}))
    except (KeyError, TypeError) as error:
        return {"result": {"content": [{"type": "text", "text": f"That can't be done: {error!r}"}], "isError": True}}
    return {"result": {"content": [{"type": "text", "text": text}]}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
