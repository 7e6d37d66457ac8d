"""The methods of the API, one module an area. `table.py` lists them."""
