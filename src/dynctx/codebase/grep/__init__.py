"""Searching files by regular expression."""
