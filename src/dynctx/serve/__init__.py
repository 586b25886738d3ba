"""This package serves dynctx to other programs: editors, MCP clients and a team's clones."""
