"""Who is charged for each token, and what it costs."""
