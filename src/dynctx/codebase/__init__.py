"""Finding code: indexed grep, ranked search and the symbol graph."""
