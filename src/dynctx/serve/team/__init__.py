"""The team index's server. It holds vectors, keyed hashes and encrypted paths, and never code."""
