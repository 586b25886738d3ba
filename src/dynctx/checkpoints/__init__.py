"""The project's files as they were before and after each turn, in a git store of our own."""
