"""The terminal UI.

`launch` builds the window (`app`) and gives it a way to make the `controller`, which runs the session. The two know
each other only through the protocols in `ports`. The slash commands are in `commands`.

`app` and what it imports draw the first screen, and must stay light: no pydantic and no provider. `controller` and the
rest are imported behind it, on the thread that then runs the session.
"""
