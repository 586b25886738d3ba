"""Replays the recorded runs of any agent through our strategies and a cache model."""
