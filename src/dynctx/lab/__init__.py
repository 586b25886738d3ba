"""Experiments: the same task under different strategies."""
