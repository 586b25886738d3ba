"""The terminal UI.

`app` and what it imports draw the first screen, and must stay light: no pydantic and no provider. `controller` and the
rest are imported behind it, on the thread that then runs the session.
"""
