"""Experiments: the same tasks under several arms, and what can be concluded."""
