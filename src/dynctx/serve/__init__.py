"""dynctx as a server for other programs."""
