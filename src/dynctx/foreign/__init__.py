"""Reads the files of Claude Code, Cursor and codex, and translates them into dynctx's own types.

No other package knows where those files lie or what their fields are called. None of those tools' logins is read.
"""
