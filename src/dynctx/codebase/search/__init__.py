"""Ranked search: BM25, vectors and the symbol graph, fused."""
