"""MCP servers: their configuration, connections and catalogues. The SDK is imported only to connect."""
