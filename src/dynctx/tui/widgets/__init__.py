"""This package holds the Textual widgets. They know nothing of the running session."""
