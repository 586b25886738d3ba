"""Deciding what the agent may do, and what needs the user's word."""
