"""Reads other agents' files, and our own, as recordings. Each agent's format has a module."""
