"""Definitions and uses of names, from syntax trees."""
