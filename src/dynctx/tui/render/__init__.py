"""This package turns text and events into rows for the screen."""
