"""Turning events and text into rows for the screen."""
