"""The only code that deals in pydantic-ai's capabilities: theirs in our loop, and ours in their agent."""
