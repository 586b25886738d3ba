"""Short stand-ins for long files: what a model needs in order to know where to look."""
