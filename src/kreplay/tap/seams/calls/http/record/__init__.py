"""Records HTTP calls. `exchange.py` writes the record; each other module follows one library."""
