"""Context strategies, each with the control that it is measured against. `registry.py` lists them."""
