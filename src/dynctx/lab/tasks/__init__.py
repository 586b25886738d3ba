"""Reads, mines, screens and locks task sets, and lays out the tree that each task is run in."""
