"""Assembles a pydantic-ai agent from strategies, runs it, and emits events."""
