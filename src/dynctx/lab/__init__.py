"""Runs experiments, which put the same task through different strategies."""
