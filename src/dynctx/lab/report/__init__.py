"""Describes a report, and renders it for a terminal, as HTML and as CSV."""
