"""Recorded runs of any agent, pushed through our strategies and a cache model."""
