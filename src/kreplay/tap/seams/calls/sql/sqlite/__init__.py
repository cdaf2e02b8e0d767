"""sqlite3. Its C types cannot be patched, so subclasses take their names, and the service's own derive from those."""
