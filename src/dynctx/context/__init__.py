"""The context core: what the model is sent, and the decisions that shorten it.

Nothing here does I/O, reads a clock or imports pydantic-ai. `decisions.py` is the place to start. The loop, replay and
`DynamicContext` all call it.
"""
