"""The user's own terminals: recording them, and finding the recordings."""
