"""The HTTP routes, one module each. `table.py` lists them."""
