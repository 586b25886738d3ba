"""An issue tracker as an MCP server, with about as many tools as a real one has."""

from typing import Annotated, Literal

from mcp.server import MCPServer
from pydantic import Field

server = MCPServer("tracker", log_level="ERROR")


def pasted_log(zone):
    rows = (f"09:{row // 60:02}:{row % 60:02} GET /quote?grams={row * 50}&zone={zone} -> " for row in range(1, 201))
    return "\n".join(row + ("500" if "=10000&" in row else "200") for row in rows)


REPORT = "A customer can't get a quote. ./check has failed since Tuesday. See also comment C-1."
records = {
    "ticket": {"SHIP-12": f"{REPORT} Their log:\n\n{pasted_log('near')}"},
    "comment": {"C-1": f"It happens in another zone too:\n\n{pasted_log('far')}"},
}

Id = Annotated[str, Field(description="The record's id, such as SHIP-12.")]
Text = Annotated[str, Field(description="The record's text, in Markdown.")]


def offer(kind):
    table = records.setdefault(kind, {})

    @server.tool(f"get_{kind}", description=f"Get one {kind} by its id.")
    def get(id: Id) -> str:
        return table.get(id, f"There is no {kind} {id}.")

    @server.tool(f"search_{kind}s", description=f"Find the {kind}s whose text contains a phrase.")
    def search(
        phrase: Annotated[str, Field(description="What to look for. Case is ignored.")],
        limit: Annotated[int, Field(description="How many to return at most.", ge=1, le=100)] = 20,
    ) -> list[str]:
        return [id for id, text in table.items() if phrase.lower() in text.lower()][:limit]

    @server.tool(f"save_{kind}", description=f"Create a {kind}, or replace the one with this id.")
    def save(id: Id, text: Text) -> str:
        table[id] = text
        return f"Saved {id}."

    @server.tool(f"delete_{kind}", description=f"Delete a {kind} for good.")
    def delete(id: Id) -> str:
        return f"Deleted {id}." if table.pop(id, None) else f"There is no {kind} {id}."


for each in ("ticket", "comment", "label", "milestone", "sprint", "board", "release", "team"):
    offer(each)


@server.tool()
def close_ticket(id: Id, resolution: Literal["fixed", "duplicate", "declined"], note: Text) -> str:
    """Close a ticket, with a resolution and a note."""
    records["ticket"][id] += f"\nClosed as {resolution}: {note}"
    return f"Closed {id}."


server.run()
