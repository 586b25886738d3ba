"""A report, and its forms: a terminal, HTML and CSV."""
