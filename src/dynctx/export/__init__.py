"""A session in other formats."""
