"""Runs the same tasks under several arms, and works out what can be concluded."""
